import { readLimit } from '../../database/expressions.js';
import { allNodes, getNode, nodeSettings, updateNode, type Node } from '../../nodes/node.js';
import { explainRead, explainWrite, updateResult } from '../envelopes.js';
import type { Route } from '../route.js';

function presentNode({ _id, node, timestamp, maxthreads }: Node): object {
  return {
    _id,
    id: String(_id),
    node,
    timestamp: timestamp instanceof Date ? timestamp.getTime() : timestamp,
    maxthreads: maxthreads === undefined ? undefined : readLimit(maxthreads),
  };
}

export const nodeRoutes: Route[] = [
  {
    method: 'GET',
    path: '/nodes',
    summary: 'List the nodes',
    explain: explainRead(() => 'current nodes'),
    handle: async ({ context }) => ({ json: (await allNodes(context)).map(presentNode) }),
  },
  {
    method: 'GET',
    path: '/nodes/*node',
    summary: 'Show a node, by id or name',
    explain: explainRead(({ node }) => `node ${node}`),
    handle: async ({ context, path }) => ({
      json: presentNode(await getNode(context, path.node ?? '')),
    }),
  },
  {
    method: 'POST',
    path: '/nodes/*node',
    summary: "Change a node's settings",
    input: nodeSettings,
    explain: explainWrite(updateResult(false, false)),
    async handle({ context, path, params }) {
      const { node, modified } = await updateNode(context, path.node ?? '', params);
      return { json: updateResult(true, modified), redirect: `/nodes/${String(node._id)}` };
    },
  },
];
