// Calls to the gateway. In its JSON, 64-bit numbers are strings, and what is zero or empty is left out.

const tokenKey = 'ballast-session';

export class SignedOut extends Error {}

export async function post(path, request = {}, token = localStorage.getItem(tokenKey)) {
  let response;
  try {
    response = await fetch(`web/${path}`, {
      method: 'POST', body: JSON.stringify(request),
      headers: {'Content-Type': 'application/json', Authorization: `Bearer ${token}`},
    });
  } catch {
    throw new Error('The gateway does not answer. If it has restarted, get a new link from `ballast web`.');
  }
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  throw new (response.status === 401 ? SignedOut : Error)(answer.message ?? `The gateway answered ${response.status}.`, {cause: answer.code});
}

export const call = (method, request) => post(`v1/${method}`, request);

/** callAll joins one list of every page of an answer. */
export async function callAll(method, request, list) {
  const first = await call(method, request);
  first[list] ??= [];
  for (let page = first; page.next;) {
    page = await call(method, {...request, from: page.next});
    first[list] = first[list].concat(page[list] ?? []);
  }
  return first;
}

export async function signIn(secret) {
  localStorage.setItem(tokenKey, (await post('sign-in', {}, encodeURIComponent(secret))).token);
}

export async function signOut() {
  await post('sign-out').finally(() => localStorage.removeItem(tokenKey));
}
