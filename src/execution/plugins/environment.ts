import type { PluginConfig } from '../../config/plugins.js';

/** What programs need to find their files and speak the right language. The rest may be secret. */
const INHERITED = /^(PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_\w+|TZ|TMPDIR|PERL5?LIB)$/;

export function pluginEnvironment({ env }: PluginConfig): Record<string, string | undefined> {
  const inherited = Object.entries(process.env).filter(([name]) => INHERITED.test(name));
  return { ...Object.fromEntries(inherited), ...env };
}
