// Keeps the second half of a double click from landing on the view that its first half opened.

export function dropStrayClicks() {
  let firstPath = location.pathname;
  function drop(event: MouseEvent) {
    if (event.detail === 1) firstPath = location.pathname;
    if (event.detail <= 1 || firstPath === location.pathname) return;
    event.preventDefault();
    event.stopPropagation();
  }
  addEventListener("click", drop, { capture: true });
}
