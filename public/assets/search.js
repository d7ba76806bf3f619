// Suggestions as one types, and ticking a whole page. The search works without either.

const PAUSE_MS = 150;
const box = document.querySelector('#search-box');

let timer;
let request;

async function suggest() {
  request?.abort();
  request = new AbortController();
  try {
    const address = `${box.dataset.suggest}?${new URLSearchParams({ q: box.value })}`;
    const response = await fetch(address, { signal: request.signal });
    if (!response.ok) return;
    const texts = await response.json();
    box.list.replaceChildren(...texts.map((text) => new Option('', text)));
  } catch {
    // A later keystroke took over, or the server is away. The earlier suggestions stay.
  }
}

for (const name of ['focus', 'input']) {
  box.addEventListener(name, () => {
    clearTimeout(timer);
    timer = setTimeout(suggest, PAUSE_MS);
  });
}

document.addEventListener('change', ({ target }) => {
  const form = target.closest('.task-list');
  if (!form) return;
  const rows = [...form.querySelectorAll('[name="id"]')];
  const page = form.querySelector('#tick-page');
  const all = form.querySelector('[name="scope"][value="all"]');
  if (target === page || target === all) {
    for (const row of rows) row.checked = target.checked;
  }
  page.checked = rows.every((row) => row.checked);
  // Sparing one row means that not all the matches are wanted.
  if (!page.checked) all.checked = false;
});
