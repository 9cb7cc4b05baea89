"""Task definitions over the `shop` fixture."""


def loader(documents=("a", "b"), name="t", **more):
    listed = documents if documents == "*" else list(documents)
    return {"name": name, "kind": "loader", "source": "shop", "target": "lake", "documents": listed, **more}


def single(name="t", **more):
    return {"name": name, "kind": "mapping", "mapping": "copy", **more}


def job(name, feed="b", **more):
    return {"name": name, "parameters": {"feed": f"shop/{feed}", "tag": name}, **more}


def dynamic(*groups, name="t", **more):
    """Each group is a list of jobs, or a whole definition."""
    groups = [each if isinstance(each, dict) else {"name": f"g{n}", "jobs": each} for n, each in enumerate(groups, 1)]
    return {"name": name, "kind": "dynamic", "mapping": "copy", "groups": groups, **more}


def statuses(report):
    return {each["name"]: each["status"] for each in report["jobs"]}
