"""With this folder on PYTHONPATH, `import torch` comes with a simulated GPU."""

import importlib.machinery
import sys


class AfterTorch:
    def find_spec(self, name, path, target=None):
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == "torch" else None
        if spec:
            execute = spec.loader.exec_module

            def execute_and_patch(module):
                execute(module)
                __import__("simulated_cuda").install()

            spec.loader.exec_module = execute_and_patch
        return spec


sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), AfterTorch())
