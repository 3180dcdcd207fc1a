// Starts the page.

import "@xyflow/react/style.css";
import "./styles/base.css";
import "./styles/shell.css";
import "./styles/run.css";
import "./styles/graph.css";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { App } from "./shell/App";
import { Boundary } from "./shell/Boundary";
import { logInFromLink } from "./shell/linkLogin";
import { dropStrayClicks } from "./shell/strayClicks";

const root = createRoot(document.getElementById("root")!);

async function show() {
  const linkProblem = await logInFromLink();
  root.render(
    <StrictMode>
      <Boundary>
        <App linkProblem={linkProblem} />
      </Boundary>
    </StrictMode>,
  );
}

dropStrayClicks();
// A link pasted into a tab that already shows the page changes only the fragment.
addEventListener("hashchange", () => void show());
void show();
