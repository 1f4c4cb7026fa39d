from tuner.cli.main import app

app(prog_name="tuner")
