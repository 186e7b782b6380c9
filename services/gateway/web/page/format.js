const numbers = new Intl.NumberFormat('en', {maximumFractionDigits: 0});
const clocks = new Intl.DateTimeFormat('en-GB', {hour: '2-digit', minute: '2-digit'});
const days = new Intl.DateTimeFormat('en-GB', {weekday: 'short', day: 'numeric', month: 'short'});

export const count = n => numbers.format(n ?? 0);
export const plural = (n, noun) => `${count(n)} ${noun}${+n === 1 ? '' : 's'}`;
export const percent = part => `${(100 * part || 0).toFixed(part > 0 && part < 0.1 ? 1 : 0)}%`;
export const sum = (list, of = n => n) => (list ?? []).reduce((total, item) => total + +(of(item) ?? 0), 0);
export const sentence = text => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? '' : '.');

export const clock = ms => clocks.format(+ms);
export const day = ms => days.format(+ms).replace(',', '');
export const moment = ms => day(ms) === day(Date.now()) ? clock(ms) : `${day(ms)} ${clock(ms)}`;
export const exactMoment = ms => `${day(ms)} ${new Date(+ms).toLocaleTimeString('en-GB')}`;

/** length is seconds in their two largest units, rounded down: "5h 40m". */
export function length(seconds) {
  const s = Math.max(Math.floor(seconds), 0);
  const parts = s >= 172800 ? [[s / 86400, 'd'], [s / 3600 % 24, 'h']]
    : s >= 3600 ? [[s / 3600, 'h'], [s / 60 % 60, 'm']] : [[s / 60, 'm'], [s % 60, 's']];
  return parts.filter(([n]) => n >= 1).map(([n, unit]) => Math.floor(n) + unit).join(' ') || '<1s';
}

export function memory(mb = 0) {
  const [size, unit] = mb >= 2 ** 20 ? [mb / 2 ** 20, 'TB'] : mb >= 1024 ? [mb / 1024, 'GB'] : [+mb, 'MB'];
  return `${+size.toFixed(size < 10 ? 1 : 0)} ${unit}`;
}

/** word turns STEP_STATE_NOT_RUN into "not run". */
export const word = (name, prefix) => (name ?? '').replace(prefix, '').toLowerCase().replaceAll('_', ' ');
