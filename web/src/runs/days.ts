// Turns the days that the user picks into the times that the server searches between.

/** Local midnight, `later` days after a day written as 2030-01-31. Anything else sets no bound. */
export function startOfDay(day: string, later = 0) {
  const time = new Date(`${day}T00:00`);
  time.setDate(time.getDate() + later);
  const year = time.getUTCFullYear();
  return /^\d{4}-\d\d-\d\d$/.test(day) && year >= 1 && year <= 9999 ? time.toISOString() : undefined;
}
