import {post} from './api.js';
import {h} from './dom.js';
import {plural, sentence} from './format.js';
import {link, toast} from './ui.js';

const maxFileBytes = 3 << 20;

// Each is a flag of `ballast submit`, with its label and an example.
const fields = [
  ['name', 'Name'], ['time', 'Time limit', '90m, 6h or 2d'], ['nodes', 'Nodes'], ['tasks', 'Tasks'], ['cpus', 'CPUs per task'],
  ['memory', 'Memory per task', '500MB or 2GB'], ['gpus', 'GPUs per task'], ['class', 'Class'], ['account', 'Account'], ['output', 'Output file', 'run-%j.out'],
];

// The draft outlives a look at another view.
const draft = {script: '', dir: '', file: '', flags: {}};

function send(extra) {
  const flags = Object.fromEntries(Object.entries(draft.flags).map(([name, value]) => [name, value.trim()]).filter(([, value]) => value));
  // A file read from standard input has no name to lend the job.
  if (!/^#.*(job[-_]name|\s-[JN])/im.test(draft.script)) flags.name ??= draft.file || 'web';
  return post('submit', {script: draft.script, dir: draft.dir.trim(), flags: {...flags, ...extra}});
}

/** worded puts a command's message in the form's terms. */
function worded(message) {
  const [, flag, cause] = message.match(/^invalid argument .* for "(?:-\w, )?--([\w-]+)" flag: (.*)/) ?? [];
  const label = fields.find(([name]) => name === flag)?.[1];
  return sentence(label ? `${label}: ${cause}` : message.replace(/standard input:(\d+):/, 'line $1:').replace('standard input: ', ''));
}

async function readFile(file) {
  if (file.size > maxFileBytes) throw new Error(`${file.name} is larger than 3 MiB: keep programs and data in files of their own`);
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = {'255,254': 'utf-16le', '254,255': 'utf-16be'}[bytes.slice(0, 2)] ?? 'utf-8';
  try {
    return new TextDecoder(encoding, {fatal: true}).decode(bytes).replace(/\r\n?/g, '\n');
  } catch {
    throw new Error(`${file.name} is not text in UTF-8: save it so, or submit it at the command line`);
  }
}

export default function submit(view) {
  let sending = false, refusal;
  const check = view.feed(async () => draft.script.trim() ? send({'test-only': 'true'}) : null, 0, () => draft);
  const edit = change => event => {
    change(event.target);
    refusal = null;
    view.changed(300);
  };

  async function open({target}) {
    const [file] = target.files;
    await readFile(file).then(script => Object.assign(draft, {script, file: file.name}), error => toast(error.message, true));
    target.value = '';
    view.changed();
  }

  async function queue(event) {
    event.preventDefault();
    if (sending || !draft.script.trim()) return;
    sending = true;
    view.draw();
    const answer = await send().catch(error => ({messages: [error.message, 'Look in the list of jobs before you submit it again.']}));
    sending = false;
    if (answer.result) {
      toast(`Submitted job ${answer.result.job}`);
      location.hash = link(`jobs/${answer.result.job}`);
    } else {
      refusal = answer;
      view.draw();
    }
  }

  // Enter in a field is too easily pressed before the job is ready.
  function onKey(event) {
    if (event.key !== 'Enter') return;
    if (event.ctrlKey || event.metaKey) queue(event);
    else if (event.target.matches('.field input')) event.preventDefault();
  }

  const verdict = answer => answer ? h('div.verdict', {class: answer.result ? 'good' : 'bad'},
    h('strong', answer.result ? `Ready to submit: ${plural(answer.result.steps, 'step')}` : 'This would be refused'),
    answer.messages.map(message => h('p', worded(message)))) : h('div.verdict.faint', 'The job is checked as you type.');

  return () => h('form.submit', {onsubmit: queue, onkeydown: onKey},
    h('section.card',
      h('div.toolbar', h('h1', h('label', {for: 'script'}, 'Commands or job file')), h('span.faint', draft.file), h('span.push'),
        h('label.button', 'Open a file…', h('input.unseen', {type: 'file', onchange: open}))),
      h('textarea', {
        id: 'script', spellcheck: 'false', wrap: 'off', value: draft.script, oninput: edit(box => { draft.script = box.value; }),
        placeholder: 'Type shell commands, or paste a LoadLeveler, Slurm or Moab job file.',
      }),
      h('div', {role: 'status'}, refusal ? verdict(refusal) : view.when(check, verdict))),
    h('section.card', h('h2', 'Options'), h('p.faint', 'Leave one empty to take the file’s value, or the site’s default.'),
      h('div.fields',
        fields.map(([name, label, example]) => h('label.field', label, h('input', {
          name, placeholder: example, autocomplete: 'off', value: draft.flags[name] ?? '', oninput: edit(box => { draft.flags[name] = box.value; }),
        }))),
        h('label.field.wide', 'Directory', h('input', {
          name: 'dir', placeholder: view.session.dir, value: draft.dir, oninput: edit(box => { draft.dir = box.value; }),
        }))),
      h('div.toolbar',
        h('label.check', h('input', {type: 'checkbox', name: 'hold', checked: Boolean(draft.flags.hold), onchange: edit(box => { draft.flags.hold = box.checked ? 'true' : ''; })}), 'Queue it held'),
        h('span.push'), h('button.primary', {disabled: sending || !draft.script.trim()}, 'Submit job'))));
}
