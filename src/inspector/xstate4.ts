// Machines, states and events in the shapes of XState 4, which is what @xstate/inspect parses.
import type { AnyMachineSnapshot, AnyStateMachine, AnyStateNode, AnyTransitionDefinition } from 'xstate';

const definitions = new WeakMap<AnyStateNode, string>();

function namedOf(item: unknown): object {
  if (typeof item === 'string') return { type: item };
  const { type, name, event } = item as { type?: string; name?: string; event?: unknown };
  return { type: type ?? (name || 'inline'), event };
}

function transitionOf({ target, guard, actions }: AnyTransitionDefinition): object {
  return {
    target: target?.map(({ id }) => `#${id}`),
    cond: guard && namedOf(guard),
    actions: actions.map(namedOf),
  };
}

function configOf(node: AnyStateNode): object {
  return {
    id: node.id,
    type: node.type,
    description: node.description,
    tags: node.tags,
    initial: node.type === 'compound' ? node.initial.target[0]?.key : undefined,
    entry: node.entry.map(namedOf),
    exit: node.exit.map(namedOf),
    on: Object.fromEntries([...node.transitions].map(([event, list]) => [event, list.map(transitionOf)])),
    always: node.always?.map(transitionOf),
    states: Object.fromEntries(Object.entries(node.states).map(([key, child]) => [key, configOf(child)])),
  };
}

const eventOf = (type: string) => ({ name: type, data: { type }, $$type: 'scxml', type: 'external' });

export function machineJson({ root }: AnyStateMachine): string {
  const json =
    definitions.get(root) ?? JSON.stringify({ ...configOf(root), predictableActionArguments: true });
  definitions.set(root, json);
  return json;
}

export const eventJson = (type: string) => JSON.stringify(eventOf(type));

export function stateJson(
  { value, tags, status }: AnyMachineSnapshot,
  type: string,
  sessionId: string,
): string {
  return JSON.stringify({
    value,
    context: {},
    event: { type },
    _event: eventOf(type),
    _sessionid: sessionId,
    tags: [...tags],
    done: status === 'done',
    transitions: [],
    children: {},
  });
}
