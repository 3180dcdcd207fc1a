"""The editor in a browser, with what people do in it."""

from playwright.sync_api import expect
from support.serving import TOKENS


class Editor:
    def __init__(self, page, folder, server):
        self.page, self.folder, self.server = page, folder, server
        self.port_number = server.port
        self.text = page.get_by_role("textbox", name="Workflow text")
        self.status = page.get_by_role("status", name="File status")
        self.problems = page.get_by_role("region", name="Problems")

    def visit(self, path, role="editor"):
        self.page.goto(f"http://127.0.0.1:{self.port_number}{path}#token={TOKENS[role]}")

    def open(self, name, text, role="editor"):
        self.file = self.folder.write(f"{name}.yaml", text)
        self.visit(f"/workflows/edit?name={name}", role)
        self.text.wait_for()

    def create(self, name, start="Empty"):
        self.file = self.folder.path / f"{name}.yaml"
        self.visit("/workflows")
        self.press("New workflow")
        self.page.get_by_role("textbox", name="Name").fill(name)
        self.page.get_by_role("radio", name=start).check()
        self.press("Create")
        self.text.wait_for()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def field(self, name):
        return self.page.get_by_role("tabpanel").get_by_label(name, exact=True)

    def name(self, field, name):
        self.field(field).fill(name)
        self.field(field).press("Enter")

    def node(self, name):
        return self.page.get_by_label(f"Node {name}", exact=True)

    def edge(self, source, target):
        return self.page.get_by_label(f"Edge {source} to {target}", exact=True)

    def drop(self, kind, x, y):
        self.page.get_by_role("button", name=f"Add {kind}", exact=True).drag_to(
            self.page.locator(".react-flow__pane"), target_position={"x": x, "y": y}
        )

    def port(self, node, port):
        return self.node(node).locator(f"[data-handleid='{port}']")

    def drag(self, start, end):
        start.hover()
        self.page.mouse.down()
        self.page.mouse.move(*middle_of(end), steps=3)
        self.page.mouse.up()

    def wire(self, source, target):
        node, _, port = source.partition(".")
        self.drag(self.port(node, port or "main"), self.port(target, "arrive"))
        self.edge(source, target).wait_for(state="attached")

    def click_edge(self, source, target):
        self.page.mouse.click(*middle_of(self.edge(source, target)))

    def type_at_end(self, text):
        self.text.press("Control+End")
        self.page.keyboard.type(text)

    def save(self):
        with self.page.expect_response(lambda response: response.request.method == "PUT") as saving:
            self.press("Save")
        assert saving.value.ok
        expect(self.status).to_have_text("Saved")
        return self.file.read_text()

    def run(self, limit=""):
        self.press("Run…")
        self.field("Only the first items").fill(limit)
        with self.page.expect_response("**/api/runs") as starting:
            self.press("Save and run")
        expect(self.page.get_by_role("status", name="Run status")).to_have_text("succeeded")
        return self.server.report_once(starting.value.json()["id"], "succeeded")["output"]


def middle_of(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
