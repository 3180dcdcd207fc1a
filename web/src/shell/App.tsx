// Chooses the view from the URL, once there is a token.

import { QueryClientProvider } from "@tanstack/react-query";
import { useState } from "react";
import { Link, Redirect, Route, Switch } from "wouter";
import { createCache } from "../api/queries";
import { useToken } from "../api/token";
import { RunPage } from "../run/RunPage";
import { RunsPage } from "../runs/RunsPage";
import { StartPage } from "../runs/StartPage";
import { TokenForm } from "./TokenForm";
import { TopBar } from "./TopBar";

export function App({ linkProblem }: { linkProblem: Error | null }) {
  const token = useToken();
  return token ? <Views key={token} /> : <TokenForm linkProblem={linkProblem} />;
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
