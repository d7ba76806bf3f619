import { pickBy } from '../../common/collections.js';
import { UserError } from '../../common/errors.js';
import type { Parameter } from '../../config/plugins.js';
import type { Context } from '../../database/context.js';
import {
  allQueues,
  findPlugin,
  findQueue,
  pluginParameters,
  queueNames,
} from '../../queues/queue.js';
import { previewTiming } from '../../schedules/preview.js';
import { getSchedule } from '../../schedules/store.js';
import { wantsFragment } from '../page.js';
import type { Call, Reply } from '../route.js';
import { fieldAt, readForm, readTiming, rowsOf, toFields, type Fields, type List } from './form.js';
import { describeTimes, describeTriggers } from './pages.js';

const PREVIEWED = 8;

const NEW_ROWS: Record<string, [List, string]> = {
  cron: ['triggers', 'cron'],
  recurring: ['triggers', 'period'],
  exclusion: ['exclusions', 'from'],
};

/** The declared parameters of a queue's plugin that get a field of their own. */
async function shownParameters(context: Context, reference: unknown): Promise<Parameter[]> {
  const queue = await findQueue(context, String(reference));
  const declared = pluginParameters(context, queue?.plugin);
  return declared.filter(({ direction, display }) => display && direction !== 'out');
}

/** A request's schedule: as it was sent, or read from the editor's fields. */
export async function scheduleSent({ context, params, source }: Call): Promise<Fields> {
  const isEditor = source === 'form' && rowsOf(params, 'triggers').size > 0;
  return isEditor ? readForm(params, await shownParameters(context, params.queue)) : params;
}

export async function newSchedule({ context, params }: Call): Promise<Reply> {
  const queue = typeof params.queue === 'string' && (await findQueue(context, params.queue));
  const fields = { queue: queue && String(queue._id), zone: 'UTC', 'triggers.0.cron': '0 2 * * *' };
  return editorPage(context, fields);
}

export async function editSchedule({ context, path }: Call): Promise<Reply> {
  const schedule = await getSchedule(context, path.id ?? '');
  const fields = toFields(schedule, await shownParameters(context, schedule.queue));
  return editorPage(context, fields);
}

/** The editor with what was typed, after a refusal, a row added or removed, or a keystroke. */
export async function redrawEditor({ context, params, req }: Call, refused = ''): Promise<Reply> {
  const { add, remove, part, ...sent } = params;
  const fields = pickBy(sent, (_, name) => !name.startsWith(`${String(remove)}.`));

  if (typeof add === 'string' && Object.hasOwn(NEW_ROWS, add)) {
    const [list, name] = NEW_ROWS[add] as [List, string];
    const numbers = [...rowsOf(fields, list).keys()].map((row) => Number(row.split('.')[1]));
    fields[`${list}.${Math.max(-1, ...numbers) + 1}.${name}`] = '';
  }

  const page = await editorPage(context, fields);
  const data = { ...page.data, invalid_field: fieldAt(fields, refused) };
  if (!wantsFragment(req)) return { ...page, data };
  const view = part === 'parameters' ? 'schedules/parameters' : 'schedules/editor-preview';
  return { ...page, view };
}

async function editorPage(context: Context, fields: Fields): Promise<Reply> {
  const queues = (await allQueues(context)).filter(({ plugin }) => findPlugin(context, plugin));
  const rows = (list: List): object[] =>
    [...rowsOf(fields, list)].map(([prefix, row]) => ({ prefix, isCron: 'cron' in row }));
  const data = {
    typed: fields,
    queues: [...queueNames(queues)],
    parameters: await shownParameters(context, fields.queue || queues[0]?._id),
    triggers: rows('triggers'),
    exclusions: rows('exclusions'),
    zones: ['UTC', ...Intl.supportedValuesOf('timeZone')],
    preview: preview(fields, context.clock.now()),
  };
  return { json: { fields, preview: data.preview }, view: 'schedules/editor', data };
}

function preview(fields: Fields, now: Date): object {
  try {
    const { zone, triggers, times } = previewTiming(readTiming(fields), now, PREVIEWED);
    return { zone, triggers: describeTriggers(triggers), times: describeTimes(times, zone) };
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    return { fault: error.message };
  }
}
