// The bar above every view.

import { LogOut } from "lucide-react";
import { Link, useLocation } from "wouter";
import { useRole } from "../api/queries";
import { setToken } from "../api/token";
import logo from "./logo.svg";
import { ThemeSwitch } from "./ThemeSwitch";

const SECTIONS = [
  { path: "/runs", name: "Runs" },
  { path: "/workflows", name: "Workflows" },
];

export function TopBar() {
  const [location] = useLocation();
  return (
    <header className="top-bar">
      <span className="brand">
        <img src={logo} alt="" /> <span>fanfold</span>
      </span>
      <nav className="tabs" aria-label="Sections">
        {SECTIONS.map(({ path, name }) => (
          <Link key={path} href={path} aria-current={location.startsWith(path) ? "page" : undefined}>
            {name}
          </Link>
        ))}
      </nav>
      <span className="tag push" title="Your role">
        {useRole()}
      </span>
      <ThemeSwitch />
      <button className="icon-button" aria-label="Log out" title="Log out" onClick={() => setToken(null)}>
        <LogOut />
      </button>
    </header>
  );
}
