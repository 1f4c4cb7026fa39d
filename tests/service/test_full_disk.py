import io
import zipfile

from tests.disks import leaving, small_disk
from tests.helpers import lines_in, wait_until
from tests.service.running import JOB, service


def test_a_service_on_a_full_disk_says_so_and_goes_on_once_there_is_room():
    data = {"example": "statlog_landsat"}
    with small_disk() as disk, service(disk / "root") as api:
        done = api.submit(data=data, tracking=False)
        assert api.outcome(done)["state"] == "finished"
        job = api.submit(data=data, tracking=False, strategies="random", budget=200)
        result = api.root / "jobs" / job / "result"
        wait_until(lambda: lines_in(result) > 1)
        with leaving(disk, 0):
            status = api.outcome(job)
            assert (status["state"], status["wrong_input"]) == ("failed", False)
            assert "No space left" in status["error"]
            assert [item["id"] for item in api("GET", "/jobs?state=failed").json()] == [job]
            archive = zipfile.ZipFile(io.BytesIO(api("GET", f"/jobs/{done}/folder").content))
            assert archive.read("result.json") == api("GET", f"/jobs/{done}/result").content
        with leaving(disk, 0):  # again, as the job gave back its drafts
            for answer in (
                api("PUT", "/files/a/train.csv", data=b"a,class\n"),
                api("POST", "/jobs", json=JOB | {"data": data}),
            ):
                assert answer.status_code == 507
                assert "Make room" in answer.json()["detail"]
        assert "No space left" in api.status(job)["error"]
        assert api("POST", f"/jobs/{job}/resume").status_code == 200
        status = api.outcome(job)
        assert status["state"] == "finished"
        assert any("Going on from" in note for note in status["notes"])
