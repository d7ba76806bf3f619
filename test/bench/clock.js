export default function clock(task) {
  task.stdout(String(process.hrtime.bigint()));
}
