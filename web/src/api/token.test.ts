import { expect, test } from "vitest";

import { fakeBrowser } from "./browser.fake";
import { dropRefused, getToken, setToken, wasRefused } from "./token";

test("only the token in use is dropped when it is refused, and the reason lasts until the next login", () => {
  const { dispatchEvent } = fakeBrowser();
  setToken("new");
  dropRefused("old");
  expect([getToken(), wasRefused()]).toEqual(["new", false]);
  dropRefused("new");
  expect([getToken(), wasRefused()]).toEqual([null, true]);
  setToken("newer");
  expect([getToken(), wasRefused()]).toEqual(["newer", false]);
  expect(dispatchEvent).toHaveBeenCalledTimes(3);
});

test("a request that is refused after logging out gives no reason", () => {
  fakeBrowser();
  dropRefused(null);
  expect(wasRefused()).toBe(false);
});
