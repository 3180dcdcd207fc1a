// Chooses the view from the URL, once there is a token.

import { QueryClientProvider } from "@tanstack/react-query";
import { lazy, Suspense, useState } from "react";
import { Link, Redirect, Route, Switch, useSearchParams } from "wouter";
import { createCache } from "../api/queries";
import { useToken } from "../api/token";
import { RunPage } from "../run/RunPage";
import { RunsPage } from "../runs/RunsPage";
import { StartPage } from "../runs/StartPage";
import { WorkflowsPage } from "../workflows/WorkflowsPage";
import { TokenForm } from "./TokenForm";
import { TopBar } from "./TopBar";

const EditorPage = lazy(() => import("../editor/EditorPage"));

export function App({ linkProblem }: { linkProblem: Error | null }) {
  const token = useToken();
  return token ? <Views key={token} /> : <TokenForm linkProblem={linkProblem} />;
}

function EditorView() {
  const name = useSearchParams()[0].get("name");
  if (!name) return <Redirect to="/workflows" replace />;
  return (
    <Suspense>
      <EditorPage key={name} name={name} />
    </Suspense>
  );
}

function Views() {
  const [cache] = useState(createCache);
  return (
    <QueryClientProvider client={cache}>
      <TopBar />
      <Switch>
        <Route path="/">
          <Redirect to="/runs" replace />
        </Route>
        <Route path="/runs" component={RunsPage} />
        <Route path="/start" component={StartPage} />
        <Route path="/runs/:id">{({ id }) => <RunPage key={id} id={decodeURIComponent(id)} />}</Route>
        <Route path="/workflows" component={WorkflowsPage} />
        <Route path="/workflows/edit" component={EditorView} />
        <Route>
          <main className="sheet">
            <h1>There is no such page</h1>
            <Link href="/runs">See the runs</Link>
          </main>
        </Route>
      </Switch>
    </QueryClientProvider>
  );
}
