//! Modules and libraries, which are one kind of object here.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::link::{JitOptions, load};
use super::{Context, Function};
use crate::Module;
use crate::cuda::abi::{Address, Calls, Code, Handle, In, Object, Out, Status, Text};
use crate::cuda::image::{self, Texts};
use crate::cuda::process::architecture;

/// What messages call PTX that came without a name.
pub(super) const UNNAMED: &str = "<module>";
const LAZY_LOADING: u32 = 2;

pub(super) struct Library {
    module: Module,
    /// The kernels that the program has asked for, by name.
    functions: Mutex<HashMap<String, Handle<Function>>>,
}

impl Object for Library {}

impl Drop for Library {
    fn drop(&mut self) {
        self.functions.get_mut().values().for_each(|function| _ = function.destroy());
    }
}

impl Handle<Library> {
    fn function(self, name: String) -> Status<Handle<Function>> {
        let library = self.get()?;
        let mut functions = library.functions.lock();
        if let Some(&function) = functions.get(&name) {
            return Ok(function);
        }
        let kernel = library.module.kernels().find(|kernel| kernel.name() == name).ok_or(Code::SymbolNotFound)?;
        Ok(*functions.entry(name).or_insert(Handle::new(Function::loaded(kernel, self))))
    }

    fn variable(self, name: Text, address: Out<Address>, bytes: Out<u64>) -> Status {
        let library: Arc<Library> = self.get()?;
        let (variable, at) = library.module.variable(&name.string()?).ok_or(Code::SymbolNotFound)?;
        address.offer(at);
        bytes.offer(variable.size);
        Ok(())
    }
}

/// A module ends with its context. A library has none.
fn create(out: Out<Handle<Library>>, texts: Texts, options: JitOptions, owner: Handle<Context>) -> Status {
    out.set_with(|| {
        let library = Library { module: load(texts, options)?, functions: Mutex::default() };
        Ok(Handle::fresh().bind(library, owner))
    })
}

fn in_memory(image: In<u8>) -> Status<Texts> {
    Ok(image::read_at(image, UNNAMED, architecture()?)?)
}

pub(super) fn read_file(path: Text) -> Status<Vec<u8>> {
    image::read_file(path.path()?).map_err(|_| Code::FileNotFound)
}

fn in_file(path: Text) -> Status<Texts> {
    Ok(image::read(&read_file(path)?, &path.string()?, architecture()?)?)
}

pub(super) fn register(calls: &mut Calls) {
    calls.in_context("cuModuleLoad", |out, path| {
        create(out, in_file(path)?, JitOptions::NONE, Context::current_handle())
    });
    calls.in_context("cuModuleLoadData cuModuleLoadFatBinary", |out, image| {
        create(out, in_memory(image)?, JitOptions::NONE, Context::current_handle())
    });
    calls.in_context("cuModuleLoadDataEx", |out, image, count, keys, values| {
        create(out, in_memory(image)?, JitOptions { count, keys, values }, Context::current_handle())
    });
    calls.on_device("cuLibraryLoadData cudaLibraryLoadData", |out, image, keys, values, count| {
        create(out, in_memory(image)?, JitOptions { count, keys, values }, Handle::NULL)
    });
    calls.on_device("cuLibraryLoadFromFile cudaLibraryLoadFromFile", |out, path, keys, values, count| {
        create(out, in_file(path)?, JitOptions { count, keys, values }, Handle::NULL)
    });
    calls.on_device("cuModuleUnload cuLibraryUnload cudaLibraryUnload", Handle::<Library>::destroy);
    calls.on_device("cuModuleGetLoadingMode", |out: Out<u32>| out.set(LAZY_LOADING));
    calls.on_device("cuLibraryGetModule", |out: Out<_>, library: Handle<Library>| {
        library.get().and_then(|_| out.set(library))
    });

    calls.on_device(
        "cuModuleGetFunction cuLibraryGetKernel cudaLibraryGetKernel",
        |out: Out<_>, library: Handle<Library>, name: Text| out.set_with(|| library.function(name.string()?)),
    );
    calls.on_device(
        "cuModuleGetFunctionCount cuLibraryGetKernelCount cudaLibraryGetKernelCount",
        |out: Out<u32>, library: Handle<Library>| out.set(library.get()?.module.kernels().len() as u32),
    );
    calls.on_device(
        "cuModuleEnumerateFunctions cuLibraryEnumerateKernels cudaLibraryEnumerateKernels",
        |out: Out<_>, capacity: u32, library: Handle<Library>| {
            let mut kernels = library.get()?.module.kernels().take(capacity as usize).enumerate();
            kernels.try_for_each(|(index, kernel)| out.set_at(index, library.function(kernel.name().into())?))
        },
    );
    calls.on_device(
        "cuModuleGetGlobal_v2 cuLibraryGetGlobal cudaLibraryGetGlobal cuLibraryGetManaged cudaLibraryGetManaged",
        |address, bytes, library: Handle<Library>, name| library.variable(name, address, bytes),
    );
}
