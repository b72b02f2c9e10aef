// Asking the gateway, and signing in.

import { $, ask } from "./dom.js";

const given = new URLSearchParams(location.hash.slice(1)).get("token");
if (given) {
  sessionStorage.token = given;
  history.replaceState(null, "", location.pathname + location.search);
}

export class Refusal extends Error {
  constructor(status, answer) {
    super(answer.error);
    Object.assign(this, { status, confirm: answer.confirm });
  }
}

export async function get(path, body, patience = 4000) {
  const response = await fetch(`api/sensors${path}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: sessionStorage.token ? { Authorization: `Bearer ${encodeURI(sessionStorage.token)}` } : {},
    signal: AbortSignal.timeout(patience),
  });
  const answer = await response.json();
  if (response.ok) return answer;
  if (response.status === 401) signOut();
  throw new Refusal(response.status, answer);
}

// Resolves to null if the user would not sign in.
export async function post(path, body) {
  if (!(sessionStorage.token && sessionStorage.who) && !(await signIn())) return null;
  return get(path, { ...body, who: sessionStorage.who }, 30000);
}

export async function signIn() {
  const fields = [{ label: "Your name or initials", required: true, maxlength: 100, value: sessionStorage.who ?? "" }];
  if (!sessionStorage.token) fields.push({ label: "The gateway's token", type: "password", required: true });
  const answer = await ask("Sign in", "Every change is recorded with your name.", "Continue", fields);
  if (!answer) return false;
  sessionStorage.who = answer[0];
  sessionStorage.token ??= answer[1];
  showUser();
  return true;
}

function signOut() {
  sessionStorage.removeItem("token");
  showUser();
}

function showUser() {
  const isIn = sessionStorage.token && sessionStorage.who;
  $("user").textContent = isIn ? `${sessionStorage.who} · Sign out` : "Sign in";
  $("user").onclick = isIn ? () => { sessionStorage.removeItem("who"); signOut(); } : signIn;
}

// Runs a change, and says beside it how it went. `action` resolves to the words, or to nothing.
export async function reported(id, action) {
  const say = (kind, text) => Object.assign($(id), { className: `notice ${kind}`, textContent: text });
  say("", "");
  try {
    const [text, kind = "good"] = [(await action()) || ""].flat();
    say(kind, text);
  } catch (error) {
    const isLost = !(error instanceof Refusal || error instanceof RangeError);
    say("bad", isLost
      ? "The gateway did not answer, so this may not be saved. Try again: it will not count twice."
      : `Not saved: ${error.message}`);
  }
  $(id).scrollIntoView({ block: "nearest" });
  dispatchEvent(new Event("changed"));
}

showUser();
