import { isObject } from '../common/json.js';

/** The value of the param called `name`, or else of the nested one that its dots lead to. */
export function paramAt(params: unknown, name: string): unknown {
  if (!isObject(params)) return undefined;
  if (Object.hasOwn(params, name)) return params[name];
  const [first = '', ...rest] = name.split('.');
  return rest.length > 0 ? paramAt(params[first], rest.join('.')) : undefined;
}
