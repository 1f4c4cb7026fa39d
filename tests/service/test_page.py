"""The page in a real browser, which reaches nothing but the service."""

import os
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.geo.downloads import serving
from tests.helpers import frame, save
from tests.scenes import bands, raster, read, squares, truth, vectors
from tests.service.running import TOKEN

QUICK = "--strategy grid --budget 4 --folds 2 --tracking false"
ODD = "<img src=x onerror=alert(1)>"
PHONE = {"width": 360, "height": 740}

expect.set_options(timeout=90_000)


@pytest.fixture
def tab(page, api):
    """Signed in by keyboard, as a user of its own."""
    faults, user = [], api.user()
    page.on("pageerror", faults.append)
    page.on(
        "request", lambda request: request.url.startswith(api.address) or faults.append(request)
    )
    page.on("console", lambda note: "Content Security" in note.text and faults.append(note.text))
    page.on("dialog", lambda box: box.accept() if box.type == "confirm" else faults.append(box))
    page.goto(api.address)
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type(user.token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Jobs")).to_be_focused()
    page.user = user
    yield page
    assert not faults


def press(tab, name, role="button"):
    """By keyboard alone."""
    expect(target := tab.get_by_role(role, name=name, exact=True)).to_be_visible()
    for _ in range(60):
        if target.evaluate("node => node === document.activeElement"):
            return tab.keyboard.press("Enter")
        tab.keyboard.press("Tab")
    return pytest.fail(f"Tab does not reach {name}")


def new_tab(tab):
    with tab.expect_popup() as opened:
        tab.evaluate("void open()")
    return opened.value


def fits(tab, name):
    if folder := os.environ.get("TUNER_SCREENS"):
        tab.screenshot(path=Path(folder, f"{name}.png"), full_page=True)
    return tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def start(tab, options=QUICK):
    if not tab.get_by_label("Further options").is_visible():
        tab.get_by_text("More settings").click()
    tab.get_by_label("Further options").fill(options)
    press(tab, "Start")


def download(tab, name):
    with tab.expect_download() as fetched:
        press(tab, name, "link")
    fetched.value.save_as(path := Path("downloads", fetched.value.suggested_filename))
    return path


def test_a_table_from_its_upload_to_its_deletion_on_a_phone(tab):
    tab.set_viewport_size(PHONE)
    table = frame(names=(ODD, "water", "urban")).rename(columns={"class": "<b>cover"})
    press(tab, "Start a job", "link")
    tab.get_by_label("Table", exact=True).set_input_files(save(table))
    expect(tab.get_by_text("The table has 90 rows and 4 columns.")).to_be_visible()
    expect(tab.get_by_label("Label", exact=True)).to_have_value("<b>cover")
    expect(tab.get_by_text(f"{ODD} (30)")).to_be_visible()
    tab.get_by_label("Name").fill(ODD)
    assert fits(tab, "new")
    start(tab)
    expect(tab.get_by_role("heading", level=1)).to_have_text(ODD)
    expect(tab.locator(".verdict")).to_contain_text("settings, led by rbf C=")
    (job,) = tab.user("GET", "/jobs").json()
    score = tab.user("GET", f"/jobs/{job['id']}/result").json()["models"]["grid"]["cv_score"]
    expect(tab.get_by_role("row", name="grid")).to_contain_text(f"{score:.4f}")

    with tab.expect_popup() as report:
        press(tab, "Read the report", "link")
    expect(report.value.get_by_role("heading", name="Finalists")).to_be_visible()
    assert "result.json" in zipfile.ZipFile(download(tab, "Download the results")).namelist()

    press(tab, "Apply")
    expect(tab.get_by_label("Table or scene")).to_have_accessible_description(
        re.compile("Choose a file")
    )
    tab.get_by_label("Table or scene").set_input_files(save(table.iloc[:, :3], "new.csv"))
    press(tab, "Apply")
    predicted = pd.read_csv(download(tab, "predicted.csv"))["predicted"]
    assert (predicted == table["<b>cover"]).mean() > 0.9
    assert fits(tab, "job") and not tab.locator("main img, main b").count()

    press(tab, "Jobs", "link")
    expect(tab.get_by_role("link", name=ODD)).to_be_visible()
    assert fits(tab, "jobs")
    press(tab, ODD, "link")
    press(tab, "Delete")
    expect(tab.get_by_text("There is no job yet")).to_be_visible()
    press(tab, "Files", "link")
    press(tab, "Delete train.csv")
    expect(tab.get_by_role("cell", name="train.csv", exact=True)).to_have_count(0)
    assert fits(tab, "files") and len(tab.user("GET", "/files").json()) == 1


def test_a_scene_becomes_a_map(tab):
    press(tab, "New job", "link")
    tab.get_by_label("What do you have?").select_option("scene")
    files = [raster(f"B{n}.tif", band) for n, band in zip((2, 3, 4, 10), bands(), strict=True)]
    tab.get_by_label("Scene", exact=True).set_input_files(files)
    tab.get_by_label("Labels", exact=True).set_input_files(
        vectors("a.geojson", squares(), field="kind")
    )
    expect(tab.get_by_text("60 × 60 pixels and 4 bands: B2, B3, B4, B10.")).to_be_visible()
    expect(tab.get_by_label("Label", exact=True)).to_have_value("kind")
    assert fits(tab, "scene")
    start(tab, f"{QUICK} --shrink 1px")
    expect(tab.get_by_role("button", name="Apply")).to_be_visible()
    expect(tab.locator("p.aside code")).to_have_text(["tuner sample", "tuner compare"])
    press(tab, "Apply")
    assert np.array_equal(read(download(tab, "map.tif"), 1), truth() + 1)
    tab.wait_for_function("document.querySelector('article img').naturalWidth > 0")
    assert fits(tab, "map")


def test_scores_rise_while_it_runs_and_it_can_be_cancelled_and_resumed(tab):
    data = tab.user.table((700, 700, 700))
    job = tab.user.submit(data=data, strategies="random,ga", budget=2500, tracking=False)
    tab.goto(f"{tab.user.address}/#/jobs/{job}")
    trials = tab.get_by_role("row", name="random").get_by_role("cell").nth(1)
    expect(trials).not_to_have_text(trials.inner_text())
    press(tab, "Cancel")
    expect(tab.get_by_role("status")).to_contain_text("cancelled")
    press(tab, "Resume")
    expect(tab.get_by_role("status")).to_contain_text("running")
    expect(trials).not_to_have_text(trials.inner_text())
    press(tab, "Delete")
    expect(tab.get_by_text("There is no job yet")).to_be_visible()


def test_errors_stand_beside_their_cause_and_can_be_answered(tab):
    press(tab, "New job", "link")
    table = tab.get_by_label("Table", exact=True)
    press(tab, "Start")
    expect(table).to_have_accessible_description(re.compile("Choose a file here"))
    Path("empty.csv").touch()
    table.set_input_files("empty.csv")
    expect(table).to_have_accessible_description(re.compile(r"empty\.csv is empty"))
    table.set_input_files(save(frame(names=("forest", "Forest", "water"))))
    expect(tab.get_by_text("The table has 90 rows")).to_be_visible()
    start(tab, "--buget 3")
    options = tab.get_by_label("Further options")
    expect(options).to_have_accessible_description(re.compile("Did you mean 'budget'"))
    tab.get_by_label("Time limit").fill("soon")
    start(tab)
    expect(tab.get_by_label("Time limit")).to_have_accessible_description(
        re.compile("is not a time")
    )
    assert fits(tab, "errors")
    tab.get_by_label("Time limit").fill("")
    start(tab)
    expect(tab.get_by_role("status")).to_contain_text("--label-case")
    press(tab, "Change and run again", "link")
    expect(tab.get_by_text("The table has 90 rows")).to_be_visible()
    start(tab, f"{options.input_value()} --label-case merge")
    expect(tab.locator(".verdict")).to_be_visible()


def test_the_sign_in_serves_neither_scripts_nor_other_sites_and_ends_with_its_token(tab, api):
    (cookie,) = tab.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], tab.evaluate("document.cookie")) == (
        True,
        "Strict",
        "",
    )
    assert tab.user.token not in cookie["value"]
    job = tab.user.submit(data=tab.user.table(), tracking=False)
    tab.user.outcome(job)
    other, target = new_tab(tab), f"{api.address}/jobs/{job}/resume"
    Path("form.html").write_text(f'<form method="post" action="{target}"><button>Go</button>')
    with serving() as neighbour:  # on another port, which counts as the same site
        other.goto(f"{neighbour}/form.html")
        with other.expect_response(target) as answer:
            other.get_by_role("button").click()
    assert answer.value.status == 401
    tab.user.revoke()
    expect(tab.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_link_to_a_report_leads_through_the_sign_in_and_the_docs_need_no_network(page, api):
    api.outcome(job := api.submit(data=api.table(), name="linked", tracking=False))
    page.goto(f"{api.address}/jobs/{job}/report")
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_label("Token")).to_have_accessible_description(re.compile("is wrong"))
    page.get_by_label("Token").fill(TOKEN)
    press(page, "Sign in")
    expect(page.get_by_role("heading", name="linked")).to_be_visible()
    cookies = page.context.cookies()
    press(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.context.add_cookies(cookies)
    assert page.request.get(f"{api.address}/jobs").status == 401
    page.goto(f"{api.address}/docs")
    expect(page.get_by_text("/searches").first).to_be_visible()
