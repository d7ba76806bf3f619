// Runs before the first paint, so that a chosen theme does not flash the other one.
{
  const root = document.documentElement;
  root.classList.add('scripted');
  if (localStorage.theme) root.dataset.theme = localStorage.theme;

  document.addEventListener('click', (event) => {
    if (!event.target.closest('#theme')) return;
    const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
    root.dataset.theme = (root.dataset.theme ?? system) === 'dark' ? 'light' : 'dark';
    // Choosing the system's theme goes back to following the system.
    localStorage.theme = root.dataset.theme === system ? '' : root.dataset.theme;
  });
}
