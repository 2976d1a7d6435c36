"""Headless Chromium, driven through chromedriver's WebDriver interface on loopback."""

import base64
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

KEYS = {
    "ArrowLeft": "\ue012",
    "ArrowRight": "\ue014",
    "Home": "\ue011",
    "End": "\ue010",
    "Tab": "\ue004",
    "Enter": "\ue007",
}
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def installed() -> bool:
    return bool(shutil.which("chromium") and shutil.which("chromedriver"))


class Browser:
    def __init__(self, port: int) -> None:
        self.port = port
        self.prefix = ""
        as_root = hasattr(os, "geteuid") and os.geteuid() == 0
        options = {"binary": shutil.which("chromium"), "args": [*FLAGS, "--no-sandbox"] if as_root else FLAGS}
        wanted = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"}}
        self.prefix = "/session/" + self.call("/session", {"capabilities": {"alwaysMatch": wanted}})["sessionId"]

    def call(self, path: str, body: object = None, method: str = "POST") -> Any:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, self.prefix + path, None if body is None else json.dumps(body))
            response = connection.getresponse()
            value = json.load(response)["value"]
        finally:
            connection.close()
        assert response.status == 200, value
        return value

    def devtools(self, command: str, **params: object) -> Any:
        return self.call("/goog/cdp/execute", {"cmd": command, "params": params})

    def open(
        self, file: Path, width: int = 1100, scheme: str = "light", media: str = "screen", scripts: bool = True
    ) -> None:
        self.devtools("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.devtools("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)
        self.devtools(
            "Emulation.setEmulatedMedia", media=media, features=[{"name": "prefers-color-scheme", "value": scheme}]
        )
        self.call("/url", {"url": file.as_uri()})

    def value(self, expression: str) -> Any:
        return self.call("/execute/sync", {"script": f"return {expression}", "args": []})

    def texts(self, selector: str) -> Any:
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map((e) => e.textContent.trim())")

    def click(self, selector: str) -> None:
        (element,) = self.call("/element", {"using": "css selector", "value": selector}).values()
        self.call(f"/element/{element}/click", {})

    def press(self, *keys: str) -> None:
        strokes = [{"type": kind, "value": KEYS.get(key, key)} for key in keys for kind in ("keyDown", "keyUp")]
        self.call("/actions", {"actions": [{"type": "key", "id": "keyboard", "actions": strokes}]})

    def screenshot(self, **clip: float) -> bytes:
        return base64.b64decode(self.devtools("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)["data"])

    def complaints(self) -> list[str]:
        """Script errors and breaches of the content security policy, since the last call."""
        return [entry["message"] for entry in self.call("/se/log", {"type": "browser"})]


@contextmanager
def chromium() -> Iterator[Browser]:
    with subprocess.Popen(["chromedriver", "--port=0"], stdout=subprocess.PIPE, text=True) as driver:
        try:
            started = (re.search(r"successfully on port (\d+)", line) for line in driver.stdout or ())
            browser = Browser(int(next(filter(None, started))[1]))
            try:
                yield browser
            finally:
                browser.call("", method="DELETE")
        finally:
            driver.terminate()
