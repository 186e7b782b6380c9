// Steps as the views show them, and what can be done to them.
import {call} from './api.js';
import {h} from './dom.js';
import {length, plural, sum, word} from './format.js';
import {ask, link} from './ui.js';

/** stepsOf flattens a page of a listing. */
export const stepsOf = (page, reasonTexts = []) => (page?.jobs ?? []).flatMap(job => job.steps.map(info => {
  const request = page.requests[info.request ?? 0], step = info.step ?? 0;
  const ended = info.state === 'STEP_STATE_ENDED', waits = ['STEP_STATE_QUEUED', 'STEP_STATE_HELD'].includes(info.state);
  const tasks = request.total_tasks || sum(request.node_tasks) || request.tasks_per_node * request.min_nodes;
  return {
    ...info, job, request, step, ended, waits, tasks,
    id: job.array ? `${job.id}_${info.array_index ?? 0}` : `${job.id}.${step}`,
    href: link(`jobs/${job.id}`, {step, from: step - step % 100}),
    ref: {job: job.id, step},
    state: ended ? word(info.result.outcome, 'OUTCOME_') : word(info.state, 'STEP_STATE_'),
    cpus: sum(info.shares, share => share.cpus) || tasks * request.cpus_per_task,
    ranS: info.started_ms ? ((info.ended_ms ?? Date.now()) - info.started_ms) / 1000 : null,
    limitS: +request.wall_limit_s,
    why: reasonTexts[info.reason] ?? (info.node_lost ? 'node lost' : ended && endOf(info.result)),
  };
}));

const endOf = result => result.message ?? (result.exit_code ? `exit code ${result.exit_code}` : '');

export function nodesOf(step, most = 2) {
  const names = (step.shares ?? []).map(share => share.node);
  return names.slice(0, most).join(', ') + (names.length > most ? ` and ${names.length - most} more` : '');
}

export const ranFor = step => step.ranS == null ? '' : length(step.ranS);
export const mayControl = (session, step) => !step.ended && (session.caller_is_admin || step.job.user === session.caller);

/** controls are the buttons for some steps. `refs` may name whole jobs, and `what` says which in words. */
export function controls(view, steps, refs, what, done = () => {}) {
  const send = async (verb, action) => `${verb} ${plural((await call('control', {selection: {jobs: refs}, ...action})).steps, 'step')}`;
  const button = (label, applies, action) =>
    h('button', {disabled: !steps.some(applies), onclick: async () => { if (await view.act(action)) done(); }}, label);
  const systemHold = step => step.system_hold && view.session.caller_is_admin;
  return h('div.buttons',
    button('Hold', step => step.waits && !step.user_hold, () => send('held', {hold: {}})),
    button('Release', step => !step.ended && (step.user_hold || systemHold(step)), async () => {
      if (steps.some(systemHold)) await send('', {hold: {release: true, system: true}});
      return send('released', {hold: {release: true}});
    }),
    button('Priority…', step => step.waits, async () => {
      const value = await ask({
        question: `Set the priority of ${what}`, detail: 'Higher goes first. It orders only its owner’s own steps.', verb: 'Set priority',
        field: {label: 'From 0 to 100', props: {type: 'number', min: 0, max: 100, value: String(steps[0].user_priority ?? 0)}},
      });
      return value && send('changed', {prioritize: {value: +value}});
    }),
    button('Cancel…', step => !step.ended, async () =>
      await ask({question: `Cancel ${what}?`, detail: 'What is running is stopped. This cannot be undone.', verb: 'Yes, cancel'}) && send('cancelled', {cancel: {}})));
}
