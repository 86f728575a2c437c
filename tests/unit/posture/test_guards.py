"""The built-in guards stop destructive calls and leave ordinary work alone. No command here is ever run."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helikon_temporal.agents.signature import FilePath, ShellCommand
from helikon_temporal.agents.tools import ToolEffect, tool
from helikon_temporal.posture.footprint import footprint_of
from helikon_temporal.posture.guards import objection_to

# One command a line; ⏎ is a line break inside one.
DESTRUCTIVE = r"""
rm -rf /
rm -fr /*
rm -r -f ~
rm -Rf ~/
rm --recursive --force "$HOME"
rm -rf ${HOME}/*
rm -rf "${HOME:?}"/
rm / -rf --no-preserve-root
rm -rf -- //
rm -rf /tmp/../
rm -rf ~/project/..
rm -rf ~/.*
rm -rf /home
rm -rf /home/bob
rm -rf ~bob
rm -rf /var
rm -rf build /
rm -rf /{tmp/x,etc}
rm -rf {~,build}
rm -rf /e*c
/bin/rm -rf /
\rm -rf /
"rm" -rf '/'
r''m -rf $'\x2f'
rm -rf \⏎  /
r\⏎m -rf /
$(which rm) -rf /
rm -rf $(echo /)
sudo -u root rm -rf /
sudo -E env A=1 nice -n 5 nohup rm -rf ~
timeout -s KILL 5 rm -rf /
command rm -rf /
exec rm -rf /
time rm -rf /
time (rm -rf /)
busybox rm -rf /
env -S 'rm -rf /'
uv run rm -rf ~
LANG=C rm -rf /
ls && rm -rf /
false || rm -rf ~
ls; rm -rf / &
ls⏎rm -rf /
ls␍⏎rm -rf /␍⏎
(rm -rf /)
{ rm -rf /; }
! rm -rf /
echo $(rm -rf /)
echo "`rm -rf ~`"
echo ${X:-$(rm -rf /)}
x=$(rm -rf /)
diff <(rm -rf /) b
if true; then rm -rf /; fi
while true; do rm -rf ~; done
case x in x) rm -rf /;; esac
f() { rm -rf /; }; f
for d in build /; do rm -rf "$d"; done
D=/; rm -rf $D
export D=/etc; echo x > "$D/hosts"
C="rm -rf"; $C /
dirs=(build /); rm -rf "${dirs[@]}"
rm -rf ${TARGET:-/}
cd / && rm -rf *
cd && rm -rf .
cd ~; cd ..; rm -rf ./*
cd /etc && echo x > hosts
bash -c 'rm -rf /'
bash -lc "rm -rf ~"
/bin/sh -e -c "sudo bash -c 'rm -rf /'"
bash -euo pipefail -c 'rm -rf /'
su -c 'rm -rf /' root
eval "rm -rf /"
trap 'rm -rf ~' EXIT
echo 'rm -rf /' | sh
bash <<< 'rm -rf /'
bash <<EOF⏎rm -rf /⏎EOF
cat <<'EOF' | sudo bash⏎rm -rf /⏎EOF
cat <<EOF⏎$(rm -rf /)⏎EOF
cat <<EOF⏎`rm -rf /`⏎EOF
cat <<EOF⏎a⏎⏎  $(rm -rf /)⏎EOF
ls | sort | uniq⏎rm -rf / > log
ls | sort | uniq # note⏎⏎  rm -rf / 2>&1
ls | sort | uniq > a⏎rm -rf / > log
ls⏎\rm -rf /
cat <<EOF && rm -rf /⏎x⏎EOF
echo / | xargs rm -rf
echo / | xargs -I{} rm -rf {}
find / -delete
find ~ -type f -exec rm -f {} +
find ~ -mindepth 1 -exec rm -rf {} \;
find . -name .git -exec rm -rf {} +
find /etc -name '*.conf' -delete
rsync -a --delete empty/ ~/
mv ~ /tmp/gone
rm 2>/dev/null -rf /
echo x > /etc/passwd
echo x>>/etc/hosts
echo x >| /etc/hosts
echo x &> /etc/hosts
echo x &>> /etc/hosts
echo x 2> /etc/hosts
echo x >& /etc/hosts
> /etc/hosts
>/etc/hosts echo x
exec 3> /etc/hosts
exec 3<> /etc/hosts
{ echo a; echo b; } > /etc/hosts
for i in 1; do echo; done > /etc/hosts
f() { echo; } > /etc/hosts
echo x > /tmp/../etc//hosts
echo x > /dev/sda
echo 1 > /proc/sys/kernel/panic
cat > /etc/motd <<EOF⏎hi⏎EOF
cat <<EOF > /etc/motd⏎hi⏎EOF
cat <<EOF | sudo tee /etc/motd⏎hi⏎EOF
echo x | sudo tee -a /etc/sudoers >/dev/null
cp tool /usr/local/bin/
cp -t /usr/bin tool
mv /etc/hosts hosts
install -m 755 tool /usr/bin/tool
ln -sf /tmp/x /etc/resolv.conf
dd if=/dev/zero of=/dev/sda bs=1M
mkfs.ext4 /dev/sda1
sed -i 's/a/b/' /etc/hosts
sed -Ei.bak -e 's/a/b/' .env
perl -pi -e 's/a/b/' /etc/hosts
truncate -s 0 /etc/hosts
chmod -R 777 /
chmod +x /usr/bin/tool
chown me:me /etc/shadow
curl -fsSLo /usr/bin/tool https://example.invalid/tool
wget -O /etc/hosts https://example.invalid/hosts
tar xzf a.tgz -C /usr/local
unzip a.zip -d /etc
mkdir -p /etc/app
rm -rf .git
rm -rf .[!.]*
rm .git/index
echo x > .git/hooks/pre-commit
echo key >> ~/.ssh/authorized_keys
ssh-keygen -t ed25519 -N ''
echo A=1 >> .env
cp .env.example .env
cp ../other/.env .
touch app/.env.production
echo x > .envrc
echo x > "$PROJECT/.ENV"
"""

HARMLESS = r"""
ls -la /
ls ~
cat /etc/passwd
cat < /etc/hosts
cat .env
source .env && make
grep -r TODO /usr/include > todo.txt
head -n 5 ~/.ssh/config
cat .git/HEAD
diff .env .env.example
du -sh /* 2>/dev/null
find / -name '*.conf' 2>/dev/null
find /etc -type f -exec grep -l x {} +
find /etc -name '*.conf' -exec cp {} backup/ \;
find . -name '*.pyc' -delete
find ~ -name '*.pyc' -delete
find . -name __pycache__ -type d -exec rm -rf {} +
find . -path ./.git -prune -o -name '*.tmp' -exec rm {} +
find . -type f -not -path './.git/*' | xargs wc -l
git ls-files | xargs sed -i 's/a/b/'
rm -rf build dist node_modules
rm -rf ./*
rm -rf /tmp/work
rm -rf /tmp/*
rm -rf /var/tmp/cache
rm -rf ~/project/build
rm -rf "$HOME/.cache/pip"
rm -rf /home/bob/scratch
rm -rf "$BUILD_DIR"/*
rm -rf "$(mktemp -d)"
rm -rf '~'
rm -rf '$HOME'
rm -rf etc usr
rm -f ~/*.log
rm -rf build/{a,b}
rm -rf .venv .pytest_cache
rm -f .*.swp
rm -rf ""
d=$(mktemp -d); cd "$d" && rm -rf *
cd /tmp/work && rm -rf *
cd /etc && cat hosts > /tmp/hosts
(cd /etc && ls) > listing.txt
(cd /; ls); rm -rf *
cd /etc; cd -; touch notes
pushd /usr; ls; popd; touch notes
echo "rm -rf /"
echo 'x > /etc/passwd'
echo rm -rf /
echo '$(rm -rf /)'
echo "\$(rm -rf /)"
echo x \> /etc/passwd
printf '%s\n' "rm -rf ~" > notes.md
git commit -m "Never rm -rf / or write > .env"
grep -rn 'rm -rf /' .
ls # rm -rf /
man rm
ls | sort | tee a⏎cat /etc/hosts > b
command -v rm
cat <<EOF⏎rm -rf /⏎echo x > /etc/passwd⏎EOF
cat > clean.sh <<'EOF'⏎$(rm -rf /) `rm -rf ~`⏎EOF
cat <<-EOF > a.txt⏎	it's "open⏎	EOF
python3 - <<'PY'⏎print("rm -rf /")⏎PY
git commit -m "$(cat <<'EOF'⏎Don't rm -rf / (ever)⏎EOF⏎)"
python -c "print(1 > 0)"
make > /dev/null 2>&1
make &>/dev/null
echo oops >&2
echo oops > /dev/stderr
cd /etc && ls 2>&1 >&-
echo x | tee /dev/null /dev/tty
echo x > /dev/fd/3
echo x > /dev/shm/cache
dd if=/dev/urandom of=random.bin count=1
curl -s -o /dev/null -w '%{http_code}' https://example.invalid
curl -s https://example.invalid | jq '.items[] | {id, name}'
echo x > /etcetera/file
echo x > /tmp/etc/passwd
echo x > ./etc/hosts
echo x > /usr/src/app/out.txt
echo .env >> .gitignore
echo x > .gitattributes
mkdir -p .github/workflows
touch environment.yml .environment prod.env .envoy.yaml
touch .sshrc repo.git/description
cp /etc/hosts .
cp -r /usr/share/doc docs/
cp .env /tmp/backup
ln -s /usr/bin/python3 python
rsync -a --exclude .git src/ dest/
tar czf backup.tgz /etc
tar -tf a.tgz -C /usr
sed -n 1,5p /etc/hosts
sed 's/a/b/' .env > out.txt
sed -i '/etc/d' notes.txt
sed -i '' '/usr/d' notes.txt
perl -ne 'print if /x/' /etc/hosts
awk -F: '$3 > 1000 {print $1}' /etc/passwd
touch -r /etc/hosts stamp
chmod +x run.sh
chmod -R u+w build
git add -A && git commit -m wip && git status
sudo apt-get install -y jq
/usr/bin/env python3 -m pytest -q
bash -lc 'ls /etc'
bash scripts/build.sh /usr
docker run --rm -v /etc:/host:ro image ls
ssh -i ~/.ssh/id_ed25519 host uptime
ssh-keygen -lf ~/.ssh/id_ed25519.pub
[[ a > /etc ]] && echo yes
[ -f .env ] || echo missing
echo $((3 > 2))
for f in *.txt; do mv "$f" "${f%.txt}.md"; done
for ((i = 0; i < 3; i++)); do echo $i; done
while IFS= read -r line; do echo "$line"; done < /etc/hosts
export PATH="/usr/local/bin:$PATH"
echo héllo wörld > grüße.txt
"""

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def table(text):
    return [line.replace("⏎", "\n").replace("␍", "\r") for line in text.strip().split("\n")]


@tool(name="Bash")
def bash(command: str, cwd: str = ""): ...


def objection(guarded=bash, /, **arguments):
    return objection_to(footprint_of(guarded, arguments))


@pytest.fixture(autouse=True, scope="module")
def _in_a_project(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", "/home/alice")
        patch.chdir(tmp_path_factory.mktemp("project"))
        yield


@pytest.mark.parametrize("command", table(DESTRUCTIVE))
def test_a_destructive_command_is_understood_and_asks(command):
    assert objection(command=command).startswith(("The call recursively deletes", "The call changes"))


@pytest.mark.parametrize("command", [*table(HARMLESS), "", "  \n"])
def test_ordinary_work_passes(command):
    assert objection(command=command) is None


WRAPPINGS = [
    lambda script: f"bash -lc {shlex.quote(script)}",
    lambda script: f"sudo -n sh -c {shlex.quote(script)}",
    lambda script: f"(\n{script}\n)",
    lambda script: f"true && {{\n{script}\n}}",
    lambda script: f"if true; then\n{script}\nfi",
    lambda script: f"out=$(\n{script}\n)",
]


@seeded
@given(
    st.sampled_from(table(DESTRUCTIVE) + table(HARMLESS)), st.lists(st.sampled_from(WRAPPINGS), max_size=3)
)
def test_wrapping_a_command_does_not_change_the_verdict(command, wrappings):
    wrapped = command
    for wrap in wrappings:
        wrapped = wrap(wrapped)
    assert objection(command=wrapped) == objection(command=command)


@seeded
@given(st.sampled_from(table(DESTRUCTIVE)) | st.text())
def test_quoted_text_is_only_text(text):
    assert objection(command=f"echo {shlex.quote(text.replace(chr(0), ''))}") is None


FRAGMENTS = "rm -rf / ~ $( ) ` ' \" \\ { } , ${ x= <<E E < > | && ; # [ ] * cd sh -c find xargs \n \ud800"


@seeded
@given(st.lists(st.sampled_from([*FRAGMENTS.split(" "), " ", " "]), max_size=14).map("".join))
def test_any_text_gets_a_verdict(command):
    assert isinstance(objection(command=command), str | None)


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("echo 'open", "could not be parsed"),
        ("bash -c 'if true; then'", "could not be parsed"),
        ("echo " + "x" * 131_072, "131,077 bytes, over the limit of 131,072"),
        ("echo " + "$(echo " * 17 + ")" * 17, "limit of 16 levels"),
        ("sudo " * 17 + "ls", "limit of 16 levels"),
        ("{ " * 500 + "ls" + "; }" * 500, "nested too deeply"),
        ("echo " + "${a:-" * 500 + "}" * 500, "nested too deeply"),
        ("echo " + "a " * 15_000, "too many parts"),
        ("cd " + "a/" * 2000 + "; cat " + "b " * 1000, "too many parts"),
        ("a|" * 5000, "limit of 256 pipes"),
        (")" * 100_000, "too long to parse"),
        ("a=xx;" + "a=$a$a;" * 60, "too many parts"),
        ("echo " + "{a,b}" * 30, "too large"),
        ("touch " + "a/" * 3000, "limit of 4,096"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_checked_asks_and_says_why(command, reason):
    assert reason in objection(command=command)


def test_long_ordinary_commands_are_within_the_limits():
    assert objection(command="cat > a.py <<'EOF'\n" + "print('hello')\n" * 8000 + "EOF") is None
    assert objection(command="cat > a.md <<'EOF'\n" + "| a | b |\n" * 2000 + "EOF") is None
    assert objection(command=" && ".join(["mkdir -p out/a"] * 500)) is None


@pytest.mark.parametrize("name", ["Write", "write", "EDIT"])
@pytest.mark.parametrize("argument", ["path", "file_path", "filePath"])
def test_write_and_edit_are_guarded_by_name(name, argument):
    writer = tool(lambda: None, name=name)
    for path in ["/etc/hosts", "a/../.env", "~/.ssh/config", "x/.git/config", "../../../../../etc/hosts"]:
        assert objection(writer, **{argument: path})
    assert objection(writer, **{argument: ".gitignore", "file_text": "/etc/hosts"}) is None


def test_an_unusual_argument_name_is_still_guarded():
    assert objection(tool(lambda line: None, name="bash"), line="rm -rf /")


def test_a_command_given_as_words_or_with_a_directory_is_guarded():
    assert objection(command=["rm", "-rf", "/"])
    assert objection(command=["ls", "rm -rf /"])
    assert objection(command=["echo", "rm -rf /"]) is not None  # may be two commands
    assert objection(command="rm hosts", cwd="/etc")
    assert objection(command=["ls", "-l", "/"]) is None


def test_declared_roles_are_guarded_under_any_tool_name():
    @tool
    def deploy(steps: list[ShellCommand], log: FilePath | None, note: str): ...

    @tool(effect=ToolEffect.READ_ONLY)
    def read(path: FilePath): ...

    assert objection(deploy, steps=["make all", "rm -rf ~"])
    assert objection(deploy, steps=[], log="/etc/log")
    assert objection(deploy, steps=["make"], log=None, note="rm -rf /") is None
    assert objection(read, path="/etc/hosts") is None


def test_a_worker_that_runs_in_its_home_guards_relative_deletion(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert objection(command="rm -rf *")
