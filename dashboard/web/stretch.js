// The stretch of time that the page describes: the last so many milliseconds, or from and to.
// It is kept in the address, so that a link shows a colleague the same.

export const nowSpan = 10_000;
export const keptSpan = 3_600_000;

export function chosenStretch() {
  const [, from, to] = /^#(\d{1,14})-(\d{1,14})$/.exec(location.hash) ?? [];
  const [, last] = /^#last-(\d{1,4})$/.exec(location.hash) ?? [];
  return Number(from) < Number(to) ? { from: Number(from), to: Number(to) } : { last: Math.min(1000 * last || nowSpan, keptSpan) };
}

export const hashOf = ({ from, to, last }) => (last ? `#last-${last / 1000}` : `#${Math.round(from)}-${Math.round(to)}`);

export function chooseStretch(stretch) {
  location.hash = hashOf(stretch);
}
