// The calibration in use, a proposed one, and going back.

import { post, reported } from "./api.js";
import { counted, figure, h, row, show, table, when } from "./dom.js";
import { askWhy, labelOf } from "./lab.js";

const MODES = {
  approve: "New lab values are tried at once. A recalibration is used only when someone approves it.",
  automatic: "New lab values are tried at once. A recalibration that does better is used automatically.",
  off: "Recalibration is switched off.",
};

const origin = (record) => (record.labs ? `fitted to ${counted(record.labs, "lab value")}` : "the model file");

export function showCalibration(sensor, details) {
  const { calibration: current, proposal, attempt } = details;

  const deciding = (action, number, title, text, button, done) => () => reported("decided", async () => {
    const answer = await askWhy(title, text, button, action === "rollback");
    return answer && await post(`/${sensor.sensor}/${action}`, { calibration: number, why: answer[0] }) && done;
  });
  const goBack = ({ id }, attributes, text) => h("button", {
    ...attributes,
    click: deciding("rollback", id, `Go back to calibration ${id}?`,
      "The plant gets its values at once. All lab values are kept.", "Roll back", `Calibration ${id} is in use.`),
  }, text);
  const others = details.calibrations.filter((record) => record.id !== current.id && record.is_kept);
  const previous = others.find((record) => record.id === current.parent);

  show("calibration",
    h("p", {}, h("b", {}, `In use: calibration ${current.id}`), `, ${origin(current)}, from ${when(current.time)}.`),
    current.is_tainted && h("p", { class: "notice uncertain" }, "It rests on a lab value that was since corrected or withdrawn."),
    proposal && h("div", { class: "proposal" },
      h("p", {}, h("b", {}, `Proposed: calibration ${proposal.id}`), `, ${origin(proposal)}.`),
      proposed(sensor, proposal),
      h("div", { class: "row actions" },
        h("button", { id: "approve", class: "primary", click: deciding("approve", proposal.id, `Use calibration ${proposal.id}?`,
          "The plant gets its values at once. You can roll back at any time.", "Approve", `Calibration ${proposal.id} is in use.`) }, "Approve"),
        h("button", { id: "decline", click: deciding("decline", proposal.id, `Decline calibration ${proposal.id}?`,
          "The next lab value may bring a new proposal.", "Decline", `Calibration ${proposal.id} is declined.`) }, "Decline"))),
    details.is_recalibrating ? h("p", {}, "Trying the latest lab values…")
      : attempt && !attempt.accepted && !proposal && [h("p", {}, `${when(attempt.time)}: ${attempt.verdict}`), setAside(attempt)],
    h("p", { class: "muted" }, MODES[details.mode],
      details.has_feedback && " Each lab value also corrects this sensor's level straight away."),
    previous && goBack(previous, { id: "rollback" }, `Roll back to calibration ${previous.id}`),
    others.length > (previous ? 1 : 0) && h("details", {}, h("summary", {}, "Other calibrations"),
      table(null, others.map((record) => row([
        `${record.id}, ${origin(record)}, ${when(record.time)}${record.is_tainted ? " (some since withdrawn)" : ""}`,
        goBack(record, { class: "plain" }, "Use")])))));
}

const isWarning = (note) => /^(Set aside|Left out|The calibration in use)/.test(note);
const setAside = (report) => report.notes.filter(isWarning).map((note) => h("p", { class: "notice uncertain" }, note));

function proposed(sensor, { report }) {
  const changes = Object.entries(report.targets).filter(([, change]) => change.changed);
  if (!changes.length) return h("p", {}, report.verdict);
  const fewest = Math.min(...changes.map(([, change]) => change.labels));
  const notes = report.notes.filter((note) => !isWarning(note));
  return [
    table(["Typical error", "Now", "Proposed"], changes.map(([target, { before, after }]) =>
      row([labelOf(target), figure(before, sensor.rmse[target]), h("b", {}, figure(after, sensor.rmse[target]))]))),
    h("p", { class: "muted" }, "Both are RMSE, on lab values that were left out of the fit.",
      fewest < 10 && " With so few lab values they are rough."),
    setAside(report),
    notes.length > 0 && h("details", {}, h("summary", {}, "What was refitted"), notes.map((note) => h("p", { class: "muted" }, note))),
  ];
}
