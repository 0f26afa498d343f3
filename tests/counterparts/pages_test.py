"""The report, the dashboard, `halyard serve` and the trace in headless Chromium.

With SCREENSHOTS=DIR, pictures of the pages are left there.
"""
import base64
import json
import os
import random
import signal
import subprocess
from pathlib import Path

import pytest

from support import HALYARD, debian, eventually, free_port
from watched import (ENDLESS, HOSTILE, TUNE, await_progress, printed_url, read_json, records, write_hostile_study,
                     write_job)


class Browser:
    def __init__(self, folder):
        debian("chromium", "chromium-driver", "fonts-inter", "python3-selenium")
        from selenium import webdriver
        options = webdriver.ChromeOptions()
        # It can reach nothing but this machine's loopback address.
        for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1400,1000",
                     "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
                     "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", f"--user-data-dir={folder}"):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        service = webdriver.chrome.service.Service("/usr/bin/chromedriver")
        self.driver = webdriver.Chrome(service=service, options=options)
        self.actions = lambda: webdriver.ActionChains(self.driver)
        self.open = self.driver.get
        self.js = self.driver.execute_script

    def find(self, selector):
        return eventually(lambda: self.driver.find_elements("css selector", selector), 60)[0]

    def text(self, selector="body"):
        return self.js("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def sees(self, text, selector="body"):
        return eventually(lambda: text in self.text(selector), 60)

    def click(self, label, within="body"):
        script = "return [...document.querySelectorAll(arguments[0])].find(e => e.innerText == arguments[1])"
        element = eventually(lambda: self.js(script, f"{within} :is(button, a)", label), 60)
        self.js("arguments[0].scrollIntoView({block: 'center'})", element)
        element.click()

    def enter(self, selector, value):
        field = self.find(selector)
        if field.tag_name == "select":
            field.find_element("css selector", f"option[value='{value}']").click()
        else:
            field.clear()
            field.send_keys(value)

    def rows(self, selector):
        return self.js("return [...document.querySelectorAll(arguments[0] + ' tbody tr')]"
                       ".map(row => [...row.cells].map(cell => cell.innerText))", selector)

    def chart(self, description):
        """Its points, by series."""
        return dict(self.js(
            "const canvas = [...document.querySelectorAll('canvas')].find(each => each.ariaLabel == arguments[0]);"
            "return Chart.getChart(canvas).data.datasets.map(set => [set.label, set.data.map(p => [p.x, p.y])])",
            description))

    def picture(self, name):
        if folder := os.environ.get("SCREENSHOTS"):
            size = self.driver.execute_cdp_cmd("Page.getLayoutMetrics", {})["cssContentSize"]
            shot = self.driver.execute_cdp_cmd("Page.captureScreenshot",
                                               {"captureBeyondViewport": True, "clip": {**size, "scale": 1}})
            Path(folder, f"{name}.png").write_bytes(base64.b64decode(shot["data"]))


@pytest.fixture
def browser(box):
    """Fails the test if a script fails, the page's policy refuses something, or users' text has become markup."""
    browser = Browser(box.folder / "chromium")
    yield browser
    try:
        assert [line for line in browser.driver.get_log("browser") if line["source"] != "network"] == []
        assert browser.js("return [window.hacked ?? 0, document.images.length]") == [0, 0]
    finally:
        browser.driver.quit()


def open_report(box, browser, folder="out"):
    # Alone in another folder, as if it had been mailed.
    copy = box.folder / "mailed.html"
    copy.write_bytes((box.folder / folder / "report.html").read_bytes())
    browser.open(copy.as_uri())
    assert browser.js("return performance.getEntriesByType('resource').length") == 0
    return copy


def test_the_report_of_a_run(box, browser):
    box.halyard("run", write_job(box, topology={"ps": 1, "workers": 2}), "--job_dir=out", "training.epochs=12")
    open_report(box, browser)
    assert browser.text("#state") == "done"
    assert browser.chart("loss")["val_loss"] == [[line["epoch"], pytest.approx(line["val_loss"], rel=1e-5)]
                                                 for line in records(box, "out") if "val_loss" in line]
    browser.enter("select", "step")
    assert browser.chart("accuracy")["accuracy"][-1][0] == 480
    assert [row[0] for row in browser.rows("#roles")] == ["chief", "ps 0", "worker 0", "worker 1"]
    browser.sees("Bottleneck: " + read_json(box, "out/result.json")["bottleneck"])
    browser.picture("run")


def test_the_report_of_a_study(box, browser):
    box.halyard("run", write_job(box, tune={**TUNE, "max_trials": 27}), "--job_dir=out", "training.epochs=9")
    open_report(box, browser)
    result = read_json(box, "out/result.json")
    ranked = [str(trial["id"]) for trial in sorted(result["trials"], key=lambda trial: trial["rank"])]
    assert [row[1] for row in browser.rows("#leaderboard")] == ranked[:15]
    browser.js("document.querySelector('label.check input').click()")
    assert [len(points) for points in browser.chart("the results at each rung").values()] == [9 + 3, 27]
    lowest = min(trial["objective"] for trial in result["trials"])
    assert browser.chart("the objective of each trial")["best so far"][-1][1] == lowest
    assert "%" in browser.text(".importance")
    browser.picture("study")
    browser.click("Next")
    assert [row[1] for row in browser.rows("#leaderboard")] == ranked[15:]
    browser.click("trial", "#leaderboard")
    assert [row[1] for row in browser.rows("#leaderboard")] == [str(number) for number in range(15)]

    # The first axis is the activation, whose upper half is tanh.
    canvas = browser.find("canvas.parallel")
    browser.js("arguments[0].scrollIntoView({block: 'center'})", canvas)
    browser.actions().move_to_element_with_offset(canvas, 80 - canvas.size["width"] // 2, -140).click_and_hold() \
        .move_by_offset(0, 120).release().perform()
    tanh = sum("tanh" in trial["parameters"].values() for trial in result["trials"])
    browser.sees(f"of {tanh}", ".pager")
    browser.click(browser.rows("#leaderboard")[0][1], "#leaderboard")
    browser.sees("tanh", "dialog")
    browser.picture("trial")


def test_users_text_stays_text(box, browser):
    box.halyard("run", write_hostile_study(box), "--job_dir=out")
    assert "hunter2" not in open_report(box, browser).read_text()
    assert browser.text("h1") == HOSTILE
    assert "<b>y</b>" in browser.text("#leaderboard")
    browser.enter("select[aria-label=metric]", "__proto__")
    assert browser.chart("the learning curves of the trials")["trial 0"] == [[1, 1], [2, 2]]
    browser.click("2", "#leaderboard")
    assert HOSTILE in browser.text("dialog .error")
    browser.picture("hostile")
    assert browser.js("return document.images.length") == 0
    browser.open(printed_url(box.start(HALYARD, "serve"), "dashboard"))
    browser.sees(HOSTILE[:30], "#jobs")
    browser.click("New study")
    eventually(lambda: browser.find("[name=path]").get_attribute("value") == "<b>y</b>")


def test_a_failed_run_has_a_report_that_says_why(box, browser):
    box.halyard("run", write_job(box), "--job_dir=out", "optimizer.type=sgd", "optimizer.learning_rate=1e30", status=1)
    open_report(box, browser)
    assert browser.text("#state") == "failed"
    browser.sees("NaN", ".error")


def test_large_folders_give_small_reports(box, browser):
    box.halyard("run", write_job(box, tune={**TUNE, "scheduler": {"none": {}}}), "--job_dir=out")
    with open(box.folder / "out/study.jsonl", "a") as log:
        for trial in range(6, 10000):
            parameters = dict(zip(TUNE["space"], [10 ** random.uniform(-4, -1), random.choice(["relu", "tanh"])]))
            result = {"metrics": {"val_loss": 1e6 if trial % 1000 == 0 else 1 + random.random()}}
            for more in {"event": "start", "parameters": parameters}, {"event": "result", "result": result}:
                print(json.dumps({"trial": trial, "budget": 3, **more}), file=log)
    box.halyard("report", "out")
    assert open_report(box, browser).stat().st_size < 3e6
    browser.sees("1–15 of 10,000")
    assert len(browser.chart("the objective of each trial")["trials"]) == 10000 - 9
    browser.sees("hide 9 outliers")
    browser.find("label.check").click()
    assert len(browser.chart("the objective of each trial")["trials"]) == 10000

    box.halyard("run", write_job(box), "--job_dir=long")
    with open(box.folder / "long/metrics.jsonl", "w") as log:
        for line in range(1, 1000001):
            log.write(f'{{"step":{line},"epoch":{line / 1e4},"seconds":{line * 0.4},"loss":{1 / line}'
                      + (',"val_loss":1}\n' if line % 10000 == 0 else "}\n"))
    box.halyard("report", "long")
    assert open_report(box, browser, "long").stat().st_size < 4e5
    curves = browser.chart("loss")
    assert len(curves["val_loss"]) == 100 and curves["loss"][-1] == [100, 1e-6]


def test_the_dashboard_follows_a_study_and_stops_it(box, browser):
    tune = {**TUNE, "max_trials": 100000, "parallel_trials": 2, "scheduler": {"none": {}}}
    chief = box.start(HALYARD, "run", write_job(box, tune=tune), "--job_dir=out", "--dashboard", ENDLESS)
    url = printed_url(chief, "dashboard")
    browser.open(url.split("?")[0])
    browser.sees("this needs the token")
    browser.open(url)
    browser.sees("step", "[data-trial='1']")
    before = browser.text("[data-trial='1']")
    eventually(lambda: browser.text("[data-trial='1']") != before)
    browser.click("Stop", "[data-trial='1']")
    browser.click("Stop trial 1", "dialog")
    browser.sees("stopped", "#leaderboard")
    browser.sees("step", "[data-trial='2']")
    browser.picture("dashboard")
    browser.click("Stop the study", "header")
    browser.click("Stop the study", "dialog")
    chief.finish(0)
    browser.sees("interrupted", "#state")
    assert [trial["status"] for trial in read_json(box, "out/result.json")["trials"]][:2] == ["interrupted", "stopped"]


def test_serve_lists_jobs_and_starts_a_study_from_the_form(box, browser):
    job = write_job(box)
    box.halyard("run", job, "--job_dir=runs/finished")
    other = box.start(HALYARD, "run", job, "--job_dir=runs/other", ENDLESS, "evaluation.every_steps=20000")
    await_progress(box, "runs/other")
    server = box.start(HALYARD, "serve", ".", f"--port={free_port()}")
    browser.open(printed_url(server, "dashboard"))
    browser.sees("running", "#jobs")
    assert {row[0]: row[3] for row in browser.rows("#jobs")} == {"runs/finished": "done", "runs/other": "running"}
    browser.picture("jobs")
    browser.click("runs/other")
    browser.click("Stop the job", "header")
    browser.click("Stop the job", "dialog")
    other.finish(0)
    browser.sees("interrupted", "#state")

    browser.click("Halyard")
    browser.click("New study")
    browser.find("[name=path]")
    browser.click("Add a parameter")
    browser.enter(".range:last-child [name=path]", "model.layers.hidden.dense.unit\t")
    browser.enter(".range:last-child select", "choice")
    browser.enter(".range:last-child [name=values]", "8, 16")
    for name, value in {"name": "formed", "search": "random", "mode": "async", "workers": "2", "parallel_trials": "1",
                        "max_trials": "4", "max_seconds": "300", "max": "0.05"}.items():
        browser.enter(f"[name={name}]", value)
    browser.click("Start the study")
    browser.sees('did you mean "units"', "[role=alert]")
    browser.picture("form")
    browser.enter(".range:last-child [name=path]", "model.layers.hidden.dense.units\t")
    browser.click("Start the study")
    browser.sees("done", "#state")
    assert len(browser.rows("#leaderboard")) == 4
    ran = read_json(box, "runs/formed/job.json")
    assert (ran["training"]["mode"], ran["topology"]["workers"], ran["tune"]["max_seconds"]) == ("async", 2, 300)
    assert ran["tune"]["search"] == {"random": {}}
    assert ran["tune"]["space"] == {"optimizer.learning_rate": {"log_uniform": {"min": 0.001, "max": 0.05}},
                                    "model.layers.hidden.dense.units": {"choice": [8, 16]}}
    server.send_signal(signal.SIGTERM)
    server.finish(0)


def test_devtools_loads_a_trace_of_hosts_whose_clocks_differ(box, browser):
    day_ahead = ["unshare", "--time", "--monotonic=86400", "--fork"]
    if subprocess.run([*day_ahead, "true"], capture_output=True).returncode != 0:
        pytest.skip("cannot give a process a clock of its own")
    roles = {role: [f"localhost:{free_port()}"] for role in ("chief", "ps", "worker")}
    (box.folder / "cluster.json").write_text(json.dumps({"cluster": roles}))
    box.start(HALYARD, "ps", "--cluster=cluster.json", "--index=0")
    box.start(*day_ahead, HALYARD, "worker", "--cluster=cluster.json", "--index=0")
    box.halyard("run", write_job(box), "--cluster=cluster.json", "--job_dir=out", "--trace")
    # What its Performance panel does with a file.
    browser.open("devtools://devtools/bundled/devtools_app.html")
    rows = browser.js("""
        const model = (await import('./models/trace/trace.js')).TraceModel.Model.createWithAllHandlers();
        await model.parse(JSON.parse(arguments[0]).traceEvents);
        const {Meta, Renderer} = model.parsedTrace().data;
        const describe = span => [span.name, Renderer.entryToNode.get(span)?.parent?.entry.name, span.ts];
        return [...Renderer.processes].map(([pid, {threads}]) =>
            [Meta.processNames.get(pid).args.name, [...threads.values()].flatMap(row => row.entries.map(describe))]);
        """, (box.folder / "out/trace.json").read_text())
    slices = {name.split(" on ")[0]: slices for name, slices in rows}
    assert set(slices) == {"chief", "ps 0", "worker 0"}
    assert [parent[:6] for title, parent, _ in slices["worker 0"] if title == "push"] == ["steps "] * 120
    # In microseconds; unaligned, they would be a day apart.
    starts = [start for each in slices.values() for _, _, start in each]
    assert max(starts) - min(starts) < 3600e6
    browser.open("about:blank")
    browser.driver.get_log("browser")
