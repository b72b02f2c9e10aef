// One sensor's page. It shows a value only while the gateway keeps answering.

import { get } from "./api.js";
import { showCalibration } from "./calibration.js";
import { spectrumChart, trendChart } from "./charts.js";
import { $, duration, figure, h, row, sentence, show, table, when } from "./dom.js";
import { chance, labelOf, setClockLead, showForm, showLabs } from "./lab.js";

const STATUS = {
  good: ["✓ Good", "No fault was found in this reading."],
  uncertain: ["! Uncertain", "Use this value with care."],
  bad: ["✕ No value", ""],
};
const PLAIN = [
  [/^more extreme than/, "This reading is more extreme than the samples that the sensor was calibrated on (Hotelling T²)"],
  [/^unlike the calibration/, "This reading is unlike the samples that the sensor was calibrated on (Q residual)"],
  [/^warm-up/, "The sensor is still collecting readings after a start or a gap"],
];
const SILENCE = 4000, FEW = 6, MOST_TABS = 6;
const wanted = new URLSearchParams(location.search).get("sensor");
let sensor, details, trend, answeredAt = performance.now(), trendAt = -Infinity;

const notice = (kind, text) => h("p", { class: `notice ${kind}` }, text);
const linkTo = (name) => `?sensor=${encodeURIComponent(name)}`;

async function refreshValue() {
  const asked = performance.now();
  const overview = await get("");
  const listed = overview.sensors.find((each) => !wanted || each.sensor === wanted);
  const latest = listed && await get(`/${listed.sensor}`);
  if (performance.now() - asked > SILENCE || asked < answeredAt) return;
  [answeredAt, sensor] = [asked, latest];
  const lead = overview.now - Date.now() / 1000;
  setClockLead(lead);
  $("gateway").textContent = overview.gateway;
  document.body.classList.remove("offline");
  document.querySelector("main").hidden = !sensor;
  showSensors(overview.sensors);
  show("notices",
    !sensor && notice("bad", `There is no sensor called ${wanted}.`),
    [...overview.problems, ...sensor?.problems ?? []].map((text) => notice("bad", `Fault: ${text}`)),
    Math.abs(lead) > 120 && notice("bad", `The gateway's clock is ${duration(Math.abs(lead))} ${lead > 0 ? "ahead of" : "behind"}
      this device's. Lab values would be matched to the wrong readings: have the wrong clock set first.`),
    sensor?.alarms.filter((text) => text !== `${sensor.reason}.`).map((text) => notice("uncertain", text)),
    details?.proposal && h("p", { class: "notice uncertain" }, "A recalibration is ",
      h("a", { href: "#calibration-card" }, "waiting for approval"), "."));
  if (!sensor) return;
  showForm(sensor);
  const reason = PLAIN.find(([form]) => form.test(sensor.reason))?.[1] ?? sensor.reason;
  const at = when(sensor.time, { hour: "2-digit", minute: "2-digit", second: "2-digit" });
  showValue(sensor.status, sensor.values, reason, [
    sensor.sample && `Sample ${sensor.sample}`, sensor.batch && `Batch ${sensor.batch}`,
    sensor.values.phase && `Phase ${sensor.values.phase}`, `${at}, ${duration(overview.now - sensor.time)} ago`,
    `Calibration ${sensor.calibration}`]);
}

function showSensors(sensors) {
  if (sensors.length <= MOST_TABS) {
    show("sensors", (sensors.length > 1 || !sensor) && sensors.map((each) => h("a", {
      href: linkTo(each.sensor), class: each.status, "aria-current": each.sensor === sensor?.sensor && "page" }, each.title)));
  } else if (!$("sensors").contains(document.activeElement)) {
    show("sensors", h("select", { "aria-label": "Sensor", change: (event) => (location = linkTo(event.target.value)) },
      sensors.map((each) => h("option", { value: each.sensor, selected: each.sensor === sensor?.sensor },
        each.status === "good" ? each.title : `${each.title} (${each.status})`))));
  }
}

function showValue(status, values, reason, facts) {
  const [word, advice] = STATUS[status];
  document.title = `${sensor.title}: ${word}`;
  $("title").textContent = sensor.title;
  $("now").className = status;
  Object.assign($("status"), { className: `pill ${status}`, textContent: word });
  // A reason may begin with the name of an input, which keeps its case.
  $("reason").textContent = [/^\S+:/.test(reason) ? `${reason}.` : sentence(reason), advice].join(" ");
  $("age").textContent = facts.filter(Boolean).join(" · ");
  show("values", sensor.targets.map((target) => {
    const [value, lower, upper, flag] = ["", "_lower", "_upper", "_flag"].map((end) => values[target + end] ?? null);
    const text = (number) => figure(number, sensor.rmse[target]), [, flagged] = sensor.classes;
    return h("div", {},
      h("div", { class: "muted" }, sensor.names[target]),
      h("div", { class: "number" }, flagged && value !== null
        ? (flag ? "Flagged" : "Not flagged") : [text(value), value !== null && h("small", {}, sensor.units[target])]),
      value !== null && h("div", {}, flagged
        ? `Chance of “${flagged}”: ${chance(value)}` : `${text(lower)} to ${text(upper)} (90% interval)`));
  }));
}

function showSilence(text) {
  document.body.classList.add("offline");
  show("notices", notice("bad", text));
  if (sensor) showValue("bad", {}, "this page has no current value", []);
}

async function refreshRest() {
  if (!sensor) return;
  const isFirst = !details;
  details = await get(`/${sensor.sensor}/details`);
  showLabs(details);
  showCalibration(sensor, details);
  const entries = details.history.map((entry) => h("div", { class: "entry" },
    h("div", {}, sentence(entry.text)),
    h("div", { class: "muted" }, [when(entry.time), entry.who, entry.why].filter(Boolean).join(" · "))));
  show("history", entries.slice(0, FEW),
    entries.length > FEW && h("details", {}, h("summary", {}, "Earlier"), entries.slice(FEW)));
  if (isFirst) $("span").value = [...$("span").options].find((o) => o.value >= Math.min(details.age, 28800)).value;
  // A long trend is more work for the gateway, and changes slowly.
  if (performance.now() - trendAt > Math.min(60, $("span").value / 400) * 1000) {
    trendAt = performance.now();
    trend = await get(`/${sensor.sensor}/trend?seconds=${$("span").value}`, null, 30000);
  }
  showCharts();
}

function showCharts() {
  if (!trend) return;
  const width = $("trend").clientWidth, height = sensor.targets.length > 1 || width < 500 ? 200 : 270;
  show("trend", sensor.targets.map((target) => trendChart(trend, target, labelOf(target), width, height)));
  $("inputs-title").textContent = details.kind === "spectra" ? "Latest spectrum" : "Latest inputs";
  show("inputs",
    details.spectrum && [spectrumChart(details.spectrum, width), h("p", { class: "legend" },
      h("span", {}, h("i", { class: "key value" }), "Latest scan"),
      h("span", {}, h("i", { class: "key usual" }), "Mean of the calibration"))],
    details.inputs.length > 0 && table(null, details.inputs.map(([name, unit, value]) =>
      row([name, `${typeof value === "string" ? value : figure(value)} ${unit}`]))),
    !details.spectrum && !details.inputs.length && h("p", { class: "muted" }, "None."));
}

const SILENT = "The gateway does not answer. What is shown below is out of date.";
let complaint = SILENT;

async function repeat(refresh, pause) {
  for (;;) {
    await refresh().catch(() => {});
    await new Promise((resolve) => setTimeout(resolve, details ? pause : 300));
  }
}

function watchSilence() {
  if (performance.now() - answeredAt > SILENCE) showSilence(complaint);
}

function refreshAll() {
  trendAt = -Infinity;
  refreshValue().then(refreshRest).catch(() => {});
}

$("span").onchange = refreshAll;
addEventListener("changed", refreshAll);
addEventListener("resize", showCharts);
// A phone that wakes must not show what it last saw as current.
document.addEventListener("visibilitychange", () => {
  if (document.hidden) answeredAt = -Infinity;
  else { showSilence("Connecting…"); refreshAll(); }
});
setInterval(watchSilence, 250);
repeat(() => refreshValue().then(() => (complaint = SILENT), (error) => {
  complaint = error.status === 401 ? "Sign in with the gateway's token to see its sensors." : SILENT;
  if (error.status === 401) showSilence(complaint);
}), 1000);
repeat(refreshRest, 2000);
