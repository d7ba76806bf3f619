export default function line(task) {
  task.stdout(`line ${task.params.n}\n`);
}
