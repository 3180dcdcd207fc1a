// Chooses the view from the URL, once there is a token.

import { QueryClientProvider } from "@tanstack/react-query";
import { lazy, Suspense, useEffect, useState } from "react";
import { Link, Redirect, Route, Router, Switch, useLocation, useSearchParams } from "wouter";
import { createCache } from "../api/queries";
import { useToken } from "../api/token";
import { RunPage } from "../run/RunPage";
import { RunsPage } from "../runs/RunsPage";
import { StartPage } from "../runs/StartPage";
import { WorkflowsPage } from "../workflows/WorkflowsPage";
import { decoded, useUndecodedSearch } from "./address";
import { Boundary, LoadFailure } from "./Boundary";
import { ConnectionNotice } from "./ConnectionNotice";
import { rememberView } from "./linkLogin";
import { TokenForm } from "./TokenForm";
import { TopBar } from "./TopBar";

const EditorPage = lazy(() =>
  import("../editor/EditorPage").catch((cause: unknown) => {
    throw new LoadFailure("The editor could not be loaded", { cause });
  }),
);

export function App({ linkProblem }: { linkProblem: Error | null }) {
  const token = useToken();
  // A link that failed before a login is no reason for a later logout.
  const [outdated, setOutdated] = useState<Error | null>(null);
  if (token && outdated !== linkProblem) setOutdated(linkProblem);
  return (
    <Router searchHook={useUndecodedSearch}>
      {token ? <Frame key={token} /> : <TokenForm linkProblem={linkProblem === outdated ? null : linkProblem} />}
    </Router>
  );
}

function Frame() {
  const [cache] = useState(createCache);
  const view = `${useLocation()[0]}?${useSearchParams()[0]}`;
  useEffect(rememberView, [view]);
  return (
    <QueryClientProvider client={cache}>
      <TopBar />
      <Boundary view={view}>
        <Views />
      </Boundary>
      <ConnectionNotice />
    </QueryClientProvider>
  );
}

function EditorView() {
  const name = useSearchParams()[0].get("name");
  if (!name) return <Redirect to="/workflows" replace />;
  return (
    <Suspense fallback={<p className="empty">Loading…</p>}>
      <EditorPage key={name} name={name} />
    </Suspense>
  );
}

function Views() {
  return (
    <Switch>
      <Route path="/">
        <Redirect to="/runs" replace />
      </Route>
      <Route path="/runs" component={RunsPage} />
      <Route path="/start" component={StartPage} />
      <Route path="/runs/:id">{({ id }) => <RunPage key={id} id={decoded(id)} />}</Route>
      <Route path="/workflows" component={WorkflowsPage} />
      <Route path="/workflows/edit" component={EditorView} />
      <Route>
        <main className="sheet">
          <h1>There is no such page</h1>
          <Link href="/runs">See the runs</Link>
        </main>
      </Route>
    </Switch>
  );
}
