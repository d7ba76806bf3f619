import { UserError } from '../../common/errors.js';
import { isObject, toJson } from '../../common/json.js';
import { paramAt } from '../../tasks/param-path.js';

const PLACEHOLDER = /\{\{\s*([^{}]+?)\s*\}\}/g;

function textOf(params: unknown, name: string): string {
  const value = paramAt(params, name);
  if (value == null) throw new UserError(`the command needs the param "${name}"`);
  const single = isObject(value) && typeof value.$oid === 'string' ? value.$oid : value;
  const text = typeof single === 'string' ? single : toJson(single);
  if (text.includes('\0')) throw new UserError(`the param "${name}" holds a NUL character`);
  return single instanceof Date ? single.toISOString() : text;
}

/** Fills in `{{name}}`. A value stays inside its one argument, and cannot make that an option. */
export function fillArguments(command: string[], params: unknown): string[] {
  const optionsEnd = command.includes('--') ? command.indexOf('--') : Infinity;
  return command.map((template, index) => {
    const argument = template.replace(PLACEHOLDER, (_, name: string) => textOf(params, name));
    // In `-{{x}}` the value would choose the option, as it would in `{{x}}` by starting with a dash.
    const choosesOption =
      argument.startsWith('-') && /^-*\{\{/.test(template) && argument !== template;
    if (choosesOption && index < optionsEnd) {
      const advice = 'put "--" before the placeholder, or write it as --name={{param}}';
      throw new UserError(
        `${template} would be read as the option ${argument.slice(0, 50)}; ${advice}`,
      );
    }
    return argument;
  });
}
