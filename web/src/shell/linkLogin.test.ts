import { expect, test } from "vitest";

import { fakeBrowser, refusal } from "../api/browser.fake";
import { dropRefused, getToken, setToken } from "../api/token";
import { logInFromLink, logInWith, rememberView } from "./linkLogin";

function open(address: string) {
  const { fetch, location } = fakeBrowser(address);
  fetch.mockImplementation(async (path, { headers, body }) => {
    if (path === "/login") return body === '{"code":"fresh"}' ? Response.json({ token: "good" }) : refusal(401);
    return new Headers(headers).get("Authorization") === "Bearer good" ? Response.json({}) : refusal(401);
  });
  return location;
}

test.each(["token=good", "code=fresh"])("a link with %s logs in, and leaves the address bar", async (fragment) => {
  const location = open(`/runs?id=a#${fragment}`);
  expect([await logInFromLink(), getToken(), location.href]).toEqual([null, "good", "http://localhost/runs?id=a"]);
});

test.each(["token=old", "code=old", "token=%E2%82%AC"])("a link with %s logs nobody out", async (fragment) => {
  open(`/#${fragment}`);
  setToken("good");
  expect((await logInFromLink())?.message).toContain("no longer valid");
  expect(getToken()).toBe("good");
});

test.each([true, false])(
  "a new link leads back to the view, whether the restart was noticed or not",
  async (isNoticed) => {
    const location = open("/runs/a?tab=timeline");
    setToken("old");
    rememberView();
    if (isNoticed) dropRefused("old");
    location.href = "http://localhost/#token=good";
    await logInFromLink();
    expect(location.href).toBe("http://localhost/runs/a?tab=timeline");
  },
);

test.each([" good ", "http://127.0.0.1:8470/#code=fresh"])("%s can be pasted as a token", async (text) => {
  open("/runs");
  expect([await logInWith(text), getToken()]).toEqual([null, "good"]);
});
