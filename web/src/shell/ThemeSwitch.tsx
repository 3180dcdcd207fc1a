// Switches between light and dark. Until it is used, the system decides.

import { SunMoon } from "lucide-react";
import { useLayoutEffect, useState } from "react";

const KEY = "fanfold.theme";

export function ThemeSwitch() {
  const [chosen, setChosen] = useState(() => localStorage.getItem(KEY));

  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = chosen ?? "";
  }, [chosen]);

  function toggle() {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const next = (chosen ?? system) === "dark" ? "light" : "dark";
    if (next === system) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, next);
    setChosen(localStorage.getItem(KEY));
  }

  return (
    <button className="icon-button" aria-label="Switch light and dark" title="Switch light and dark" onClick={toggle}>
      <SunMoon />
    </button>
  );
}
