// Stands in for a view that cannot be drawn, so that the rest of the page stays.

import { Component, type ReactNode, useEffect } from "react";
import { doubtConnection, onRegained } from "../api/connection";

/** Some of the page's own code did not arrive. A browser does not ask for it again until the page is reloaded. */
export class LoadFailure extends Error {}

interface Props {
  /** The children get another try whenever this changes. */
  view?: string;
  children: ReactNode;
}

interface State {
  view?: string;
  failure: { error: unknown } | null;
}

export class Boundary extends Component<Props, State> {
  state: State = { view: this.props.view, failure: null };

  static getDerivedStateFromError = (error: unknown) => ({ failure: { error } });

  static getDerivedStateFromProps = ({ view }: Props, state: State) =>
    view === state.view ? null : { view, failure: null };

  render() {
    return this.state.failure ? <Failure error={this.state.failure.error} /> : this.props.children;
  }
}

const reload = () => location.reload();

function Failure({ error }: { error: unknown }) {
  const isOfLoading = error instanceof LoadFailure;
  useEffect(() => {
    if (!isOfLoading) return;
    doubtConnection();
    return onRegained(reload);
  }, [isOfLoading]);
  return (
    <main className="sheet narrow">
      <h1>{isOfLoading ? error.message : "This view cannot be shown"}</h1>
      <p className="problem" role="alert">
        {isOfLoading ? "The server did not answer, or has been upgraded since this page was opened." : String(error)}
      </p>
      <div className="row">
        <button onClick={reload}>Reload the page</button>
      </div>
    </main>
  );
}
