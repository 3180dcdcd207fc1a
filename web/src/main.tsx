// Starts the page.

import "@xyflow/react/style.css";
import "./styles/base.css";
import "./styles/shell.css";
import "./styles/run.css";
import "./styles/graph.css";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { App } from "./shell/App";
import { logInFromLink } from "./shell/linkLogin";

// A link pasted into a tab that already shows the page changes only the fragment.
addEventListener("hashchange", () => void logInFromLink());

createRoot(document.getElementById("root")!).render(
  <StrictMode>
    <App linkProblem={await logInFromLink()} />
  </StrictMode>,
);
