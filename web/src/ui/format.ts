// Writes numbers, durations and times for people.

export const count = (number: number) => number.toLocaleString("en-US");

/** A cost may be a small fraction, which `count` would round to nothing. */
export const units = (number: number) => number.toLocaleString("en-US", { maximumSignificantDigits: 12 });

export const counted = (number: number, noun: string) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(seconds: number) {
  if (seconds < 0.001) return "<1 ms";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 9.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${count(Math.floor(whole / 3600))} h ${Math.floor((whole % 3600) / 60)} min`;
}

export function rate(perSecond: number) {
  const [number, unit] = perSecond < 1 ? [perSecond * 60, "min"] : [perSecond, "s"];
  return `${number < 10 ? number.toFixed(1) : count(Math.round(number))}/${unit}`;
}

export const moment = (iso: string) =>
  new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const secondsBetween = (from: string, to: string) => (Date.parse(to) - Date.parse(from)) / 1000;
