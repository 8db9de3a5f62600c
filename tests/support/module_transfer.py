"""Taking a module from one library to the other."""

import io
import pickle


def carried(module, source, target):
    """Through a pickle whose names are looked up in the other library."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, source.Tensor):
                return id(value), value.detach().numpy().copy(), isinstance(value, source.nn.Parameter)
            return None

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, saved):
            key, array, is_parameter = saved
            tensor = target.from_numpy(array)
            return tensors.setdefault(key, target.nn.Parameter(tensor) if is_parameter else tensor)

        def find_class(self, path, name):
            path = path.replace("torch._C._nn", "torch.nn.functional")
            return super().find_class(path.replace(source.__name__, target.__name__), name)

    file, tensors = io.BytesIO(), {}
    Pickler(file).dump(module)
    return Unpickler(io.BytesIO(file.getvalue())).load()
