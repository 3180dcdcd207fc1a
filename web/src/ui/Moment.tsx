// Shows a time in the reader's own zone.

import { moment } from "./format";

export const Moment = ({ time }: { time: string }) => <time dateTime={time}>{moment(time)}</time>;
