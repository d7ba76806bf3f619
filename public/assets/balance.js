// Adds rows to the budget's editor. Without this, each save brings two more.

document.getElementById('add-budget-row')?.addEventListener('click', () => {
  const rows = document.getElementById('budget-rows');
  const row = rows.lastElementChild.cloneNode(true);
  const renumbered = (text) => text.replace(/\d+$/, rows.children.length + 1);

  row.ariaLabel = renumbered(row.ariaLabel);
  for (const label of row.querySelectorAll('label')) label.htmlFor = renumbered(label.htmlFor);
  for (const control of row.querySelectorAll('input, select')) {
    control.id = renumbered(control.id);
    control.name = renumbered(control.name);
    control.value = control.matches('select') ? '*' : '';
  }
  rows.append(row);
  row.querySelector('select').focus();
});
