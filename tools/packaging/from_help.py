#!/usr/bin/env python3
"""Makes man pages and completions from the programs' own --help, so that they cannot drift from it.

Usage: from_help.py OUTPUT_FOLDER PROGRAM...
"""

import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

TERM_WIDTH = 32  # The column that lib/cli/command.cpp sets, less its indent.
DAEMON_SECTIONS = """.SH CONFIGURATION
The file that \\fB\\-\\-config\\fR names has a \\fIkey\\fR = \\fIvalue\\fR on each line, where a key is a long flag without
its dashes, and # starts a comment. Flags win over the file.
.SH SIGNALS
.TP
.B SIGHUP
Starts new files, and reloads the settings that can change.
.TP
.BR SIGINT ", " SIGTERM
Detaches, writes what is queued, and exits.
.SH FILES
.TP
.I /etc/rocesniffd/rocesniffd.conf
The service's settings.
.TP
.I /var/lib/rocesniffd
Its captures and incidents.
.TP
.I /run/rocesniffd
Its control socket, open to root and the group rocesniff."""


@dataclass
class Entry:
    """An option, a positional or a subcommand."""

    term: str
    text: str

    @property
    def flags(self) -> list[str]:
        names = self.term.split()[0]
        return [re.sub(r"\{.*", "", name) for name in names.split(",")] if names.startswith("-") else []

    @property
    def value(self) -> str:
        return "".join(self.term.split()[1:2]).removesuffix(f"={self.default.partition(' ')[0]}")

    @property
    def default(self) -> str:
        # In NAME=VALUE, the = belongs to the value's name.
        default = self.term.partition("=")[2]
        return "" if default == "VALUE" else default


@dataclass
class Command:
    words: list[str]
    description: str = ""
    usage: str = ""
    groups: dict[str, list[Entry]] = field(default_factory=dict)
    footer: list[str] = field(default_factory=list)
    children: list["Command"] = field(default_factory=list)

    @property
    def page(self) -> str:
        return "-".join(self.words)

    @property
    def section(self) -> int:
        return 8 if self.words == ["rocesniffd"] else 1

    @property
    def options(self) -> list[Entry]:
        return [entry for entries in self.groups.values() for entry in entries if entry.flags]

    @property
    def argument_choices(self) -> str:
        return next((value_choices(entry) for entry in self.groups.get("Positionals", [])), "")

    def family(self) -> list["Command"]:
        return [self, *(member for child in self.children for member in child.family())]


def parse_entries(lines: list[str]) -> list[Entry]:
    entries: list[Entry] = []
    for line in lines:
        if match := re.fullmatch(r"  (\S.*?)(?:  +(.*))?", line.rstrip()):
            entries.append(Entry(match[1], match[2] or ""))
        elif entries:
            entries[-1].text = f"{entries[-1].text} {line.strip()}".strip()
    for entry in entries:
        if not entry.text:  # A term that just fills its column has only one space after it.
            entry.term, entry.text = entry.term[:TERM_WIDTH].rstrip(), entry.term[TERM_WIDTH:]
    return entries


def output_of(program: Path, *arguments: str) -> str:
    return subprocess.run([program, *arguments], check=True, capture_output=True, text=True).stdout


def read_command(program: Path, subcommands: list[str]) -> Command:
    command = Command([program.name, *subcommands])
    head, _, rest = output_of(program, *subcommands, "--help").partition("Usage: ")
    usage, *blocks = re.split(r"\n\n+", rest.strip())
    command.description = " ".join(head.split())
    command.usage = " ".join(word for word in usage.split() if word not in command.words)
    for block in blocks:
        heading, *lines = block.splitlines()
        is_list = heading.endswith(":") and lines and (heading in ("Positionals:", "Subcommands:") or lines[0][:3] == "  -")
        if is_list and not command.footer:
            command.groups[heading[:-1]] = parse_entries(lines)
        else:
            command.footer.append(block)
    for entry in command.groups.get("Subcommands", []):
        command.children.append(read_command(program, [*subcommands, entry.term]))
    return command


def roff(text: str) -> str:
    escaped = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq").replace("`", r"\(ga")
    return re.sub(r"(?m)^\.", r"\\&.", re.sub(r"[^\x00-\x7f]", lambda match: rf"\[u{ord(match[0]):04X}]", escaped))


def man_page(command: Command, version: str, programs: list[Command]) -> str:
    summary = command.description.split(". ")[0].rstrip(".")
    lines = [f'.TH {roff(command.page.upper())} {command.section} "" "{version}"', ".nh", ".ad l"]
    lines += [".SH NAME", rf"{roff(command.page)} \- {roff(summary)}"]
    lines += [".SH SYNOPSIS", rf"\fB{' '.join(command.words)}\fR {roff(command.usage)}"]
    lines += [".SH DESCRIPTION", roff(command.description)]
    for heading, entries in command.groups.items():
        lines.append(".SH " + ("ARGUMENTS" if heading == "Positionals" else roff(heading.upper())))
        for entry in entries:
            name = roff(entry.term.split()[0]).replace(",", ", ")
            text = f"{entry.text}. Default: {entry.default}" if entry.default else entry.text
            lines += [".TP", rf"\fB{name}\fR \fI{roff(entry.value)}\fR", roff(text)]
    if command.footer:
        lines.append(".SH NOTES")
        for block in command.footer:
            lines += [".PP", *([".nf", roff(block), ".fi"] if "\n" in block else [roff(block)])]
    if command.section == 8:
        lines.append(DAEMON_SECTIONS)
    lines += [".SH EXIT STATUS", "0 when done, 1 on failure, 2 for wrong usage.", ".SH SEE ALSO"]
    related = [other for other in programs + command.children if other is not command]
    lines.append(",\n".join(rf"\fB{roff(other.page)}\fR({other.section})" for other in related))
    return "\n".join(lines) + "\n"


def value_choices(option: Entry) -> str:
    """What bash can offer as the option's value: "files", "folders", words, or nothing."""
    value = option.value
    if re.fullmatch(r"[a-z0-9_-]+(\|[a-z0-9_-]+)+", value):
        return value.replace("|", " ")
    if value.startswith("DEV"):
        return "$(command ls /sys/class/infiniband 2>/dev/null)"
    if "--iface" in option.flags:
        return "$(command ls /sys/class/net 2>/dev/null)"
    return "folders" if value == "DIR" else "files" if re.search("FILE|PATH|OUT", value) else ""


def bash_completion(program: Command) -> str:
    members = program.family()
    lines = [f"_{program.page}() {{", f"  local command={program.page} word choices"]
    lines += ['  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}']
    if program.children:
        pages = " | ".join(member.page for member in members[1:])
        lines += ['  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do']
        lines += [f"    case $command-$word in {pages}) command+=-$word ;; esac", "  done"]
    lines.append('  case "$command $previous $current" in')
    for member in members:
        for option in (option for option in member.options if option.value):
            patterns = " | ".join(f'"{member.page} {flag} "*' for flag in option.flags)
            lines.append(f'    {patterns}) choices="{value_choices(option)}" ;;')
        flags = " ".join(flag for option in member.options for flag in option.flags if flag.startswith("--"))
        lines.append(f'    "{member.page} "*" -"*) choices="{flags}" ;;')
        if member.children:
            lines.append(f'    "{member.page} "*) choices="{" ".join(child.words[-1] for child in member.children)}" ;;')
        elif member.argument_choices not in ("", "files"):
            lines.append(f'    "{member.page} "*) choices="{member.argument_choices}" ;;')
    lines += ["    *) choices=files ;;", "  esac", "  COMPREPLY=()", "  case $choices in"]
    lines += ["    files) compopt -o default 2>/dev/null ;;", "    folders) compopt -o dirnames 2>/dev/null ;;"]
    lines += ['    *) mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current") ;;', "  esac", "}"]
    return "\n".join([*lines, f"complete -F _{program.page} {program.page}", ""])


def zsh_word(text: str) -> str:
    return re.sub(r"([][:\\])", r"\\\1", text).replace("'", "'\\''")


def zsh_action(choices: str) -> str:
    return {"files": "_files", "folders": "_files -/", "": " "}.get(choices, f"{{compadd {choices}}}")


def zsh_function(command: Command) -> str:
    specs = []
    for option in command.options:
        value = f":{zsh_word(option.value)}:{zsh_action(value_choices(option))}" if option.value else ""
        specs += [f"'*{flag}[{zsh_word(option.text)}]{value}'" for flag in option.flags]
    if not command.children:
        specs.append(f"'*:argument:{zsh_action(command.argument_choices or 'files')}'")
        return f"_{command.page}_words() {{\n  _arguments " + " \\\n    ".join(specs) + "\n}\n"
    specs += [f"'1:subcommand:({' '.join(child.words[-1] for child in command.children)})'", "'*::word:->rest'"]
    dispatch = f"  [[ $state == rest ]] && _call_function - _{command.page}-$line[1]_words"
    head = f"_{command.page}_words() {{\n  local context state state_descr line\n  local -A opt_args\n  _arguments "
    return head + " \\\n    ".join(specs) + f" && return\n{dispatch}\n}}\n"


def zsh_completion(program: Command) -> str:
    functions = "\n".join(zsh_function(member) for member in program.family())
    return f'#compdef {program.page}\n\n{functions}\n_{program.page}_words "$@"\n'


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def main(output: Path, paths: list[Path]) -> None:
    programs = [read_command(path, []) for path in paths]
    version = output_of(paths[-1], "--version").strip()
    for stale in output.glob("man/man?/*"):
        stale.unlink()
    for program in programs:
        write(output / "bash-completion/completions" / program.page, bash_completion(program))
        write(output / "zsh/site-functions" / f"_{program.page}", zsh_completion(program))
        for command in program.family():
            page = output / f"man/man{command.section}/{command.page}.{command.section}"
            write(page, man_page(command, version, programs))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), [Path(word) for word in sys.argv[2:]])
