import {post} from './api.js';
import {h} from './dom.js';
import {memory, sentence} from './format.js';
import {card, choices} from './ui.js';

// Colours and cursor moves mean nothing here, and a progress bar is its last state.
const plain = text => text.replace(/\x1b\[[\d;?]*[A-Za-z]/g, '').split('\n').map(line => line.split('\r').findLast(Boolean) ?? '').join('\n');

/** output follows the file of whichever step is chosen, and returns the function that describes it. */
export default function output(view, chosen) {
  const {query, session} = view;
  const wanted = () => [chosen()?.id, chosen()?.state, query.stderr].join();
  let settled;
  const file = view.feed(async () => {
    const step = chosen(), asked = wanted();
    if (!step?.started_ms || step.job.user !== session.caller) return null;
    if (settled === asked) return file.data;
    const {result, messages} = await post('output', {...step.ref, stderr: Boolean(query.stderr)});
    // A shared file system may show the last lines late.
    if (result && Date.now() - step.ended_ms > 60000) settled = asked;
    const pane = document.querySelector('pre.output');
    if (!pane || pane.scrollTop + pane.clientHeight >= pane.scrollHeight - 4) {
      requestAnimationFrame(() => document.querySelector('pre.output')?.scrollTo(0, 1e9));
    }
    return {...result, id: step.id, text: result && plain(result.text), messages};
  }, 2000, wanted);

  return step => {
    if (step.job.user !== session.caller) return card('Output', h('p.faint', `Only ${step.job.user} can see it.`));
    if (!step.started_ms) return card('Output', h('p.faint', step.ended ? 'The step never started.' : 'The step has not started.'));
    const {output, error} = step.details.launch;
    return card('Output',
      output !== error && choices('File', [['', 'Standard output'], ['1', 'Standard error']], query.stderr ?? '', stderr => view.set({stderr})),
      view.when(file, shown => {
        if (shown?.id !== step.id) return h('p.loading', 'Loading…');
        if (!shown.path) return h('p.faint', sentence(shown.messages.join(' ')));
        return [
          h('p.faint', shown.path, shown.skipped > 0 && ` (without its first ${memory(Math.max(shown.skipped / 2 ** 20, 0.1))})`),
          shown.text ? h('pre.output', {tabindex: 0}, shown.text) : h('p.faint', 'The file is empty.'),
        ];
      }));
  };
}
