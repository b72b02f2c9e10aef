// The trend and the spectrum, as SVG at the screen's own size.

import { s, when } from "./dom.js";

const TIME_STEPS = [10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800];

function multiples(low, high, step, offset = 0) {
  const first = Math.ceil((low + offset) / step), count = Math.floor((high + offset) / step) - first + 1;
  return Array.from({ length: Math.max(0, count) }, (_, i) => (first + i) * step - offset);
}

function numberTicks(low, high, count) {
  const rough = (high - low) / count, power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= rough) * power;
  const decimals = Math.min(20, Math.max(0, -Math.floor(Math.log10(step))));
  return multiples(low, high, step).map((at) => [at, at.toFixed(decimals)]);
}

function timeTicks(start, end, count) {
  const step = TIME_STEPS.find((size) => size >= (end - start) / count) ?? TIME_STEPS.at(-1);
  const parts = step >= 86400 ? { day: "numeric", month: "short" } : { hour: "2-digit", minute: "2-digit" };
  if (step < 60) parts.second = "2-digit";
  return multiples(start, end, step, -60 * new Date().getTimezoneOffset()).map((at) => [at, when(at, parts)]);
}

function frame(width, height, [start, end], xTicks, numbers, label) {
  const known = numbers.filter(Number.isFinite);
  let [low, high] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 1];
  const margin = 0.06 * (high - low) || 0.05 * Math.abs(high) || 1;
  [low, high] = [low - margin, high + margin];
  const yTicks = known.length ? numberTicks(low, high, 6) : [];
  const left = 12 + 7.5 * Math.max(2, ...yTicks.map(([, text]) => text.length));
  const [right, top, bottom] = [width - 8, 24, height - 22];
  const x = (at) => +(left + ((at - start) / (end - start)) * (right - left)).toFixed(1);
  const y = (at) => +(bottom - ((at - low) / (high - low)) * (bottom - top)).toFixed(1);
  const draw = (behind, ...marks) => s("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    behind,
    s("text", { x: 0, y: 15 }, label),
    yTicks.map(([at, text]) => [
      s("line", { class: "grid", x1: left, x2: right, y1: y(at), y2: y(at) }),
      s("text", { x: left - 6, y: y(at) + 4, "text-anchor": "end" }, text)]),
    xTicks(start, end, width / 85).filter(([at]) => x(at) < width - 20).map(([at, text]) => [
      s("line", { class: "grid", x1: x(at), x2: x(at), y1: top, y2: bottom }),
      s("text", { x: x(at), y: height - 6, "text-anchor": "middle" }, text)]),
    marks,
    !known.length && s("text", { x: width / 2, y: height / 2, "text-anchor": "middle" }, "No values in this time"));
  return { x, y, top, bottom, draw };
}

// Stretches of neighbouring points of one kind. A gap is never drawn over.
function stretches(points, reach, kind) {
  const found = [];
  points.forEach((point, i) => {
    const last = points[i - 1];
    if (!last || point.time - last.time > reach || kind(point) !== kind(last)) found.push([]);
    found.at(-1).push(point);
  });
  return found;
}

export function trendChart(trend, target, label, width, height) {
  const points = trend.points.map(([time, status, values], i) => ({
    time, status, next: trend.points[i + 1]?.[0] ?? trend.end,
    value: values[target], lower: values[`${target}_lower`], upper: values[`${target}_upper`],
  }));
  const labs = trend.labs.filter(([time, values]) => target in values && time <= trend.end);
  const numbers = [...points.flatMap((p) => [p.lower, p.upper]), ...labs.map(([, values]) => values[target])];
  const { x, y, top, bottom, draw } = frame(width, height, [trend.start, trend.end], timeTicks, numbers, label);
  const path = (some, key) => some.map((p) => `${x(p.time)},${y(p[key])}`).join(" ");
  const reach = trend.joined_within, hasValue = (point) => Number.isFinite(point.value);

  const shades = stretches(points, reach, (p) => p.status).filter(([p]) => p.status !== "good").map((some) => {
    const from = x(some[0].time), to = x(Math.min(some.at(-1).next, some.at(-1).time + reach));
    return s("rect", { class: some[0].status, x: from - 2, width: to - from + 4, y: top, height: bottom - top });
  });
  const lines = stretches(points, reach, hasValue).filter(([p]) => hasValue(p)).map((some) => {
    const [p] = some;
    return some.length > 1
      ? [s("polygon", { class: "band", points: `${path(some, "upper")} ${path([...some].reverse(), "lower")}` }),
        s("polyline", { class: "value", points: path(some, "value") })]
      : [s("line", { class: "whisker", x1: x(p.time), x2: x(p.time), y1: y(p.lower), y2: y(p.upper) }),
        s("circle", { class: "dot", cx: x(p.time), cy: y(p.value), r: 2.5 })];
  });
  const diamonds = labs.map(([time, values]) =>
    s("path", { class: "lab", d: `M${x(time)},${y(values[target]) - 6} l6,6 -6,6 -6,-6z` },
      s("title", {}, `Lab: ${values[target]}, ${when(time)}`)));
  return draw(shades, lines, diamonds);
}

export function spectrumChart({ axis, values, usual }, width) {
  const range = [axis[0], axis.at(-1)];
  const { x, y, draw } = frame(width, 220, range, numberTicks, [...values, ...usual], "By wavelength (nm)");
  const line = (kind, some) => s("polyline", {
    class: kind, points: some.flatMap((value, i) => (value === null ? [] : `${x(axis[i])},${y(value)}`)).join(" "),
  });
  return draw(null, line("usual", usual), line("value", values));
}
