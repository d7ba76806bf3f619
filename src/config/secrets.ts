import { isObject } from '../common/json.js';

type Settings = Record<string, unknown>;

const SECRET_KEYS = ['mongohost', 'auth', 'users', 'jwt'];

function without(settings: Settings, keys: string[]): Settings {
  return Object.fromEntries(Object.entries(settings).filter(([key]) => !keys.includes(key)));
}

/** `settings` without the keys that can name a secret, but for the `env` of `keptPlugin`. */
export function dropSecrets(settings: Settings, keptPlugin?: string): Settings {
  const { attributes, plugins } = settings;
  const kept = without(settings, SECRET_KEYS);
  if (isObject(attributes)) kept.attributes = without(attributes, ['password']);
  if (Array.isArray(plugins)) {
    kept.plugins = plugins.map((plugin: unknown) =>
      isObject(plugin) && plugin.name !== keptPlugin ? without(plugin, ['env']) : plugin,
    );
  }
  return kept;
}
