import { z } from 'zod';
import { zoneOf } from '../../balance/budget.js';
import { editorOf, inputFromForm } from '../../balance/editor.js';
import { knownQueues, planInput, readBalance, savePlan } from '../../balance/plan.js';
import { reasonFor } from '../../balance/reason.js';
import { surveyBalance } from '../../balance/survey.js';
import { DAYS, weekOf } from '../../balance/week.js';
import { sum } from '../../common/collections.js';
import { checkQueueBalance } from '../../monitoring/checks/specified.js';
import { configuredThreads, settingsOf } from '../../queues/settings.js';
import type { Call, Reply, Route } from '../route.js';

const balanceReply = z.looseObject({
  known_queues: z.array(z.string()),
  settings: z.record(z.string(), z.unknown()).nullable(),
  notice: z.string().optional(),
});

async function balancePage({ context, params }: Call): Promise<Reply> {
  const [survey, health] = await Promise.all([surveyBalance(context), checkQueueBalance(context)]);
  const { plan, budget, missing, disabledUntil } = survey;
  const zone = zoneOf(context);
  const shares = survey.shares
    .toSorted((a, b) => b.group - a.group)
    .map((share) => ({
      id: String(share.queue._id),
      name: share.name,
      priority: share.group + 1,
      share: share.share,
      running: share.running,
      threads: settingsOf(share.queue).threads,
      own_threads: configuredThreads(share.queue),
      reason: reasonFor(share, survey),
    }));
  const data = {
    settings: context.config.balance ?? {},
    health,
    zone,
    days: DAYS,
    week: weekOf(plan.max_tasks, context.clock.now(), zone),
    budget,
    disabled_until: disabledUntil,
    shares,
    shared: sum(shares.map(({ share }) => share)),
    running: sum(shares.map(({ running }) => running)),
    missing,
    editor: editorOf(survey, params),
  };
  return { view: 'balance/index', data };
}

async function balanceJson({ context }: Call): Promise<Reply> {
  const [stored, known_queues] = await Promise.all([readBalance(context), knownQueues(context)]);
  const settings = context.config.balance ?? null;
  const document = stored ?? { notice: 'balance document not found' };
  return { json: { ...document, known_queues, settings }, pretty: true };
}

export const balanceRoutes: Route[] = [
  {
    method: 'GET',
    path: '/balance',
    summary: "Show the balancer's budget and groups",
    reply: balanceReply,
    handle: (call) => (call.wantsPage ? balancePage(call) : balanceJson(call)),
  },
  {
    method: 'POST',
    path: '/balance',
    summary: "Set the balancer's budget and groups",
    input: planInput,
    reply: z.object({ status: z.string() }),
    example: { max_tasks: { '* 07:00': 5, '* 19:00': 50 }, queues: [['demo']] },
    form: balancePage,
    explain: ({ message }) => ({
      json: { status: `failed: invalid json passed ${message}`, error: message },
    }),
    async handle({ context, params, source }) {
      await savePlan(context, source === 'form' ? await inputFromForm(context, params) : params);
      return {
        json: { status: 'success: queuebalance modified' },
        redirect: '/balance',
        notice: 'The balance is saved.',
      };
    },
  },
];
