"""The site that the browser tests visit, and short ways to write steps."""

import html
import urllib.parse
from typing import Any

from harness.internet import Handler, Internet
from harness.schema import Json

SITE = "http://origin.test"

PAGES = {
    # Nothing of the form is in the document until the script has fetched it, and it counts only real input.
    "/order": """<!doctype html><title>Order</title><body style="font: 24px sans-serif"><script>
        fetch("/form").then((r) => r.text()).then((form) => {
            document.body.insertAdjacentHTML("beforeend", form);
            const { keys, clicks } = document.forms[0].elements;
            onkeydown = (e) => (keys.value = +keys.value + e.isTrusted);
            onclick = (e) => (clicks.value = +clicks.value + e.isTrusted);
        });
    </script>""",
    "/form": """<form method="post" action="/submit"><label>Name <input name="name" value="old"></label>
        <select name="size"><option value="s">Small<option value="l">Large</select>
        <input type="hidden" name="keys" value="0"><input type="hidden" name="clicks" value="0">
        <button>Send order</button></form>""",
    # 36 MB of pixels: Chromium crashes on this with a small /dev/shm, and does not start without a home.
    "/canvas": """<title>before</title><canvas id="c" width="3000" height="3000"></canvas>
        <script>c.getContext("2d").fillRect(0, 0, 3000, 3000); document.title = "drawn"</script>""",
    "/fields": """<input id="mail" type="email" value="a@b"><textarea id="notes">old</textarea>
        <input id="day" type="date"><div id="rich" contenteditable>old</div>
        <form action="/plain"><input id="search" name="q"></form>""",
    "/obstacles": """<!doctype html><style>button { display: block; width: 90px }</style>
        <button id="hidden" style="visibility: hidden">a</button><button id="disabled" disabled>b</button>
        <button id="moving">c</button>
        <div style="position: relative"><button id="covered">d</button>
            <div id="cover" style="position: absolute; inset: 0"></div></div>
        <div style="height: 3000px"></div><div id="host"></div><div style="height: 3000px"></div>
        <div style="position: fixed; bottom: 0; width: 100%; height: 100px"></div>
        <script>
            host.attachShadow({ mode: "open" }).innerHTML = "<button id=inner>Deep  down</button>";
            const clicked = [];
            const slide = () => moving.animate({ marginLeft: ["0px", "300px"] }, 300);
            const later = (change) => void setTimeout(change, 200);
            onclick = (e) => clicked.push(e.composedPath()[0].id + (document.getAnimations().length ? "!" : ""));
            Document.prototype.querySelectorAll = Element.prototype.getBoundingClientRect = null;
        </script>""",
    "/windows": """<title>Windows</title><button id="ask" onclick="document.title = confirm('Sure?')">a</button>
        <a id="tab" href="/popup" target="_blank">b</a> <a id="empty" href="/no-content">c</a>
        <a id="download" href="/download">d</a> <input id="file" type="file">
        <a id="away" href="/plain">e</a><script>onbeforeunload = (e) => e.preventDefault()</script>""",
    "/popup": """<title>Popup</title><script>alert("Hello")</script><button onclick="window.close()">Close</button>""",
    "/plain": "<!doctype html><title>Plain</title><h1>Plain page</h1>",
    "/third-party": """<title>Third party</title><img src="http://tracker.test/pixel.png">""",
    "/noise": """<canvas id="c" width="1000" height="700"></canvas><script>
        const pixels = new ImageData(c.width, c.height);
        pixels.data.forEach((_, i) => (pixels.data[i] = Math.random() * 256));
        c.getContext("2d").putImageData(pixels, 0, 0);
    </script>""",
    "/spin": "<title>Spin</title><script>for (;;);</script>",
    "/busy": """<title>Idle</title><script>document.title = "Working"; onpageshow = () => { for (;;); }</script>""",
    "/greedy": "<script>for (const kept = []; ; ) kept.push(new Array(1e6).fill(0.5))</script>",
}


class Site(Handler):
    def do_GET(self) -> None:
        path = urllib.parse.urlsplit(self.path).path
        if path == "/no-content":
            self.reply("", 204)
        elif path == "/download":
            self.reply("data", headers={"Content-Disposition": "attachment"})
        elif path == "/moved":
            self.reply("", 302, {"Location": "/plain"})
        elif path == "/silent":
            self.rfile.read(1)  # Until the browser hangs up.
        else:
            self.reply(PAGES.get(path, ""), 200 if path in PAGES else 404)

    def do_POST(self) -> None:
        form = dict(urllib.parse.parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        answer = "Thank you, {name}: size {size}, {keys} keys, {clicks} click".format(**form)
        self.reply(f"<!doctype html><title>Done</title><h1 style='font: 32px sans-serif'>{html.escape(answer)}</h1>", 201)


def step(action: str, **fields: Any) -> Json:
    return {"action": action, **fields}


def goto(path: str, **fields: Any) -> Json:
    return step("goto", url=urllib.parse.urljoin(SITE, path), **fields)


def click(selector: str, **fields: Any) -> Json:
    return step("click", selector=selector, **fields)


def type_into(selector: str, text: str, **fields: Any) -> Json:
    return step("type", selector=selector, text=text, **fields)


def evaluate(expression: str, **fields: Any) -> Json:
    return step("evaluate", expression=expression, **fields)


def browse(net: Internet, *steps: Json, viewport: Json | None = None, **fields: Any) -> Json:
    fields = {"network": "proxy-only", "allowedExecutables": ["/sandbox/bin/chromium"], **fields}
    return net.sandbox.dispatch(net.sandbox.request("browser_action", {"steps": steps, "viewport": viewport}, **fields))
