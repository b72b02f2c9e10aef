// Entering, correcting and withdrawing lab values.

import { post, reported } from "./api.js";
import { $, ask, counted, figure, h, row, show, signed, table, when } from "./dom.js";

const FEW = 8;
let sensor, correcting = null, isPolled = true;
let picked = null; // a time that was filled in, not typed: its text, and exactly which moment it is
let gatewayLead = 0;

export const setClockLead = (seconds) => (gatewayLead = seconds);
export const labelOf = (target) => (sensor.names[target] ?? target) + (sensor.units[target] ? ` (${sensor.units[target]})` : "");
const inWords = (value) => (typeof value === "string" ? value : String(Number(value.toPrecision(7))));

export function showForm(latest) {
  sensor = latest;
  show("fields", sensor.targets.map((target, i) => [
    h("label", { for: `value-${i}` }, labelOf(target)),
    sensor.classes.length
      ? h("select", { id: `value-${i}` }, ["", ...sensor.classes].map((name) => h("option", {}, name)))
      : h("input", { id: `value-${i}`, inputmode: "decimal" })]));
}

export function showLabs(details) {
  isPolled = details.is_polled;
  $("sample-hint").textContent = isPolled ? "(optional)" : "(finds its scan; then no time is needed)";
  show("samples", details.samples.map((name) => h("option", { value: name })));
  show("scores", Object.entries(details.scores).filter(([, score]) => score.n > 1 && !sensor.classes.length)
    .map(([target, score]) => h("p", {},
      `${labelOf(target)}: over ${counted(score.n, "lab value")} with this calibration, the typical error (RMSEP) is `,
      h("b", {}, figure(score.rmse, sensor.rmse[target])), " and the bias ",
      h("b", {}, signed(score.bias, sensor.rmse[target])),
      `. ${Math.round(score.coverage * score.n)} of them lay inside the interval.`)));
  const header = ["Sample", "Lab", "Sensor", "Off by", ""];
  const labs = details.labs, part = (some) => table(header, some.map(labRow));
  show("labs", labs.length ? part(labs.slice(0, FEW)) : h("p", { class: "muted" }, "None yet."),
    labs.length > FEW && h("details", {}, h("summary", {}, "Earlier ones"), part(labs.slice(FEW))));
}

function labRow(lab) {
  const each = (text) => Object.entries(lab.values).map(([target, value]) =>
    h("div", {}, text(target, value, lab.predicted?.[target] ?? null, sensor.rmse[target])));
  const isOutside = (target, value) =>
    value < lab.predicted[`${target}_lower`] || value > lab.predicted[`${target}_upper`];
  const time = lab.sampled_at ?? lab.matched_at, isLive = lab.state === "live";
  return row([
    [h("div", {}, [lab.sample, time && when(time)].filter(Boolean).join(", ")),
      h("div", { class: "muted" }, `No. ${lab.id}, ${lab.who}`),
      isLive && lab.note && h("div", { class: "outside" }, `Not used: ${lab.note}`)],
    each((target, value) => (sensor.targets.length > 1 ? `${sensor.names[target]} ` : "") + inWords(value)),
    each((target, value, then, error) => (sensor.classes.length ? chance(then) : figure(then, error))),
    each((target, value, then, error) => then !== null && !sensor.classes.length
      && h("span", { class: isOutside(target, value) && "outside" }, signed(then - value, error))),
    isLive ? [
      h("button", { class: "plain correct", click: () => startCorrection(lab) }, "Change"),
      h("button", { class: "plain withdraw", click: () => withdraw(lab) }, "Withdraw"),
    ] : h("span", { class: "muted" }, lab.state),
  ], { class: !isLive && "retired" });
}

export const chance = (value) => (value === null ? "–" : `${(100 * value).toFixed(value < 0.1 ? 1 : 0)}%`);

function setTime(time) {
  const offset = new Date(time * 1000).getTimezoneOffset();
  $("sampled").value = new Date((time - 60 * offset) * 1000).toISOString().slice(0, 19);
  picked = { text: $("sampled").value, time };
}

function typedTime() {
  const text = $("sampled").value;
  if (!text) return null;
  if (text === picked?.text) return picked.time;
  const date = new Date(text), later = new Date(+date + 3600e3);
  if (later.getHours() === date.getHours() || date.getHours() !== Number(text.slice(11, 13))) {
    return ask("The clocks changed then", `Which ${text.slice(11, 16)} was it?`, "Continue",
      [{ label: "Its offset from UTC, such as +01:00", required: true, pattern: "[+\\-]\\d\\d:\\d\\d" }])
      .then((answer) => {
        if (!answer) throw new RangeError("that time is ambiguous.");
        return text + answer[0];
      });
  }
  return date / 1000;
}

function typedNumber(text, target) {
  if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(text)) {
    throw new RangeError(`${text} could be ${text.replace(",", ".")} or ${text.replace(",", "")}. Type one of those.`);
  }
  if (!/^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i.test(text) || !isFinite(text.replace(",", "."))) {
    throw new RangeError(`${target} must be a plain number, such as 15.2.`);
  }
  return Number(text.replace(",", "."));
}

async function save() {
  const values = {};
  sensor.targets.forEach((target, i) => {
    const text = $(`value-${i}`).value.trim();
    if (text) values[target] = sensor.classes.length ? text : typedNumber(text, sensor.names[target]);
  });
  const entry = { values, sampled_at: await typedTime(), sample: $("sample").value.trim() };
  if (entry.sampled_at === null && (isPolled || !entry.sample)) {
    throw new RangeError(`say when the sample was taken${isPolled ? "" : ", or give its name"}.`);
  }
  if (correcting) {
    const answer = await askWhy(`Correct lab value ${correcting.id}`, "The old value stays on record.", "Correct");
    if (!answer) return null;
    [entry.why] = answer;
  }
  const path = `/${sensor.sensor}/labs${correcting ? `/${correcting.id}/correct` : ""}`;
  const lab = await post(path, entry).catch(async (error) => {
    if (!error.confirm) throw error;
    return (await ask("Is this value right?", error.message, "It is right")) && post(path, { ...entry, confirm: true });
  });
  if (!lab) return ["Not saved.", "uncertain"];
  reset();
  const saved = `Saved as lab value ${lab.id}`;
  if (!lab.predicted) return [`${saved}, but not used: ${lab.note}.`, "uncertain"];
  const pairs = Object.entries(lab.values).map(([target, value]) => `${sensor.names[target]} ${inWords(value)}, where the sensor gave ${
    sensor.classes.length ? chance(lab.predicted[target]) : figure(lab.predicted[target], sensor.rmse[target])}`);
  return `${saved}: ${pairs.join("; ")} (${when(lab.matched_at)}).`;
}

export const askWhy = (title, text, action, required = true) =>
  ask(title, text, action, [{ label: required ? "Why?" : "Why? (optional)", required, maxlength: 500 }]);

function withdraw(lab) {
  reported("saved", async () => {
    const answer = await askWhy(`Withdraw lab value ${lab.id}`, "It stays on record, but is no longer used.", "Withdraw");
    const done = answer && await post(`/${sensor.sensor}/labs/${lab.id}/withdraw`, { why: answer[0] });
    return done && `Lab value ${lab.id} is withdrawn.`;
  });
}

function startCorrection(lab) {
  reset(lab);
  sensor.targets.forEach((target, i) => ($(`value-${i}`).value = lab.values[target] ?? ""));
  if (lab.sampled_at) setTime(lab.sampled_at);
  $("sample").value = lab.sample ?? "";
  $("value-0").focus();
}

function reset(lab = null) {
  [correcting, picked] = [lab, null];
  $("entry").reset();
  $("entry-title").textContent = lab ? `Correct lab value ${lab.id}` : "Enter a lab value";
  $("cancel").hidden = !lab;
  $("saved").textContent = "";
}

$("zone").textContent = `(${Intl.DateTimeFormat().resolvedOptions().timeZone})`;
$("just-now").onclick = () => setTime(Math.floor(Date.now() / 1000 + gatewayLead));
$("cancel").onclick = () => reset();
$("entry").onsubmit = async (event) => {
  event.preventDefault();
  $("save").disabled = true;
  await reported("saved", save);
  $("save").disabled = false;
};
