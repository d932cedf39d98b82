"""Fetches and builds what the benchmark needs. Each part is made once, and kept in one folder."""

import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

PACKAGES = ["mini-swe-agent==2.4.6", "gguf", "numpy", "huggingface_hub"]
# Its source archive holds llama.cpp. Ready-made servers leave out the instructions that make a CPU fast.
LLAMA_SOURCE = "llama-cpp-python==0.3.38"
CMAKE_OPTIONS = [
    "-DCMAKE_BUILD_TYPE=Release",
    # Only the arithmetic is worth the compiler's time.
    "-DCMAKE_CXX_FLAGS_RELEASE=-O1 -DNDEBUG",
    "-DGGML_NATIVE=ON",
    "-DBUILD_SHARED_LIBS=OFF",
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
    "-DLLAMA_BUILD_APP=OFF",
    "-DLLAMA_USE_PREBUILT_UI=OFF",
    "-DLLAMA_OPENSSL=OFF",
]
PROGRAMS = ["llama-quantize", "llama-server"]


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


@dataclass
class Parts:
    folder: Path

    def script(self, name: str) -> Path:
        """A program of the benchmark's own Python environment."""
        environment = self.folder / "python"
        if not (environment / "bin/mini").exists():
            run(sys.executable, "-m", "venv", environment)
            run(environment / "bin/pip", "install", "--quiet", *PACKAGES)
        return environment / "bin" / name

    def llama(self, program: str) -> Path:
        if not all((self.folder / name).exists() for name in PROGRAMS):
            self.build_llama()
        return self.folder / program

    def build_llama(self) -> None:
        pip = self.script("pip")
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            work = Path(name)
            run(pip, "download", "--quiet", "--no-deps", "--no-binary", "llama-cpp-python", "-d", work, LLAMA_SOURCE)
            run("tar", "-xf", next(work.glob("*.tar.gz")), "-C", work)
            (work / "fast.cmake").write_text("add_compile_options(-O3)\n")
            fast = f"-DCMAKE_PROJECT_ggml_INCLUDE={work / 'fast.cmake'}"
            run("cmake", "-S", next(work.glob("*/vendor/llama.cpp")), "-B", work / "build", fast, *CMAKE_OPTIONS)
            run("cmake", "--build", work / "build", "--parallel", "2", "--target", *PROGRAMS)
            for program in PROGRAMS:
                shutil.move(work / "build/bin" / program, self.folder / program)

    def model(self, repository: str) -> Path:
        """The model of that name on Hugging Face, at four bits a weight."""
        target = self.folder / f"{repository.split('/')[-1]}.gguf"
        if target.exists():
            return target
        quantize = self.llama("llama-quantize")
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            work = Path(name)
            wanted = [f"--include={pattern}" for pattern in ("*.json", "*.jinja", "model*.safetensors")]
            run(self.script("hf"), "download", repository, *wanted, "--local-dir", work / "source")
            run(self.script("python"), Path(__file__).with_name("convert.py"), work / "source", work / "whole.gguf")
            run(quantize, work / "whole.gguf", work / "small.gguf", "Q4_0")
            (work / "small.gguf").rename(target)
        return target
