import { UserError } from '../../common/errors.js';
import { counted } from '../../common/words.js';
import { validate } from '../../common/validate.js';
import type { Action } from '../../tasks/action-writes.js';
import type { ActionResult } from '../../tasks/actions.js';
import { actOnSearch, reachOf, taskAction } from '../../tasks/search/act.js';
import { boxText } from '../../tasks/search/box.js';
import { ownPathOr } from '../back.js';
import type { Call, Reply } from '../route.js';

const DONE: Record<Action, string> = {
  retry: 'Queued $ again.',
  cancel: 'Cancelled $.',
  delete: 'Deleted $.',
};

function noticeOf(action: Action, { matched, changed }: ActionResult): string {
  if (changed === 0) return `No task changed; ${counted(matched, 'task')} matched.`;
  return DONE[action].replace('$', counted(changed, 'task'));
}

export async function act({ context, params }: Call): Promise<Reply> {
  const { back, ...request } = params;
  const result = await actOnSearch(context, request);
  const notice = noticeOf(request.action as Action, result);
  return { json: result, redirect: ownPathOr(back, '/tasks'), notice };
}

/** The list's form sends its search and its ticked rows; `scope` says which of them is meant. */
function chosenFilter({ filter, id, scope }: Call['params']): unknown {
  if (scope === 'all' || (scope === undefined && id === undefined)) return filter;
  if (id === undefined) throw new UserError('no task was selected: go back and tick some');
  return { id };
}

/** Says how many tasks an action would change, and for a browser asks whether to go ahead. */
export async function confirm({ context, params }: Call): Promise<Reply> {
  const { action, limit, back } = params;
  const filter = chosenFilter({ ...params, scope: [params.scope].flat().at(-1) });
  const request = validate(taskAction, { action, filter, limit });
  const reach = await reachOf(context, request);
  const data = {
    ...request,
    ...reach,
    count: Math.min(reach.eligible, request.limit ?? Infinity),
    box: 'id' in request.filter ? undefined : boxText(request.filter),
    back: ownPathOr(back, '/tasks'),
  };
  return { json: reach, view: 'tasks/confirm', data };
}
