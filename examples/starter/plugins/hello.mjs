/**
 * Runs one task. To return is to succeed, and to throw is to fail.
 *
 * @param {import('batchyard').PluginTask} task
 */
export default async function run(task) {
  const { name } = task.params;
  if (!name) throw new Error('the param "name" is missing');

  task.stdout(`Hello, ${name}!\n`);
  return { output: { letters: String(name).length } };
}
