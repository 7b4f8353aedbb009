"""The commands that run the Node, Go and Java programs which mk/programs.mk has set up."""

import os

from support import BUILD, CHECKOUT

_BRIEF_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


def node_program(script):
    script = CHECKOUT / script
    package = next(folder for folder in script.parents if (folder / "package.json").exists())
    _installed(package / "node_modules")
    return ["node", script]


def go_program(folder):
    return [_installed(BUILD / "programs" / folder / "main")]


def java_program(folder, main_class, first=None):
    """`first` names a folder under lib/, whose jars come before the others."""
    built = BUILD / "programs" / folder
    jars = [built / "lib" / first] if first else []
    path = [built / "classes", *(_installed(each) / "*" for each in [*jars, built / "lib"])]
    return ["java", *_BRIEF_JVM, "-cp", os.pathsep.join(map(str, path)), main_class]


def _installed(path):
    assert path.exists(), f"{path} is missing: run `make test`, or `make -f mk/programs.mk`"
    return path
