//! User objects: a caller's resources, which live as long as the caller or any graph refers to them.

use alloc::sync::{Arc, Weak};

use hashbrown::HashMap;

use crate::driver::error::require;
use crate::driver::{Driver, Error, GraphHandle, HostFunction, Result, UserObjectHandle};

/// Dropping it runs the caller's destructor, so the driver's lock must not be held then.
pub(super) struct UserObject(HostFunction);

impl Drop for UserObject {
    fn drop(&mut self) {
        self.0.call();
    }
}

/// The counted references of one owner.
#[derive(Clone, Default)]
pub(super) struct References(HashMap<UserObjectHandle, (Arc<UserObject>, u64)>);

impl References {
    pub fn objects(&self) -> impl Iterator<Item = Arc<UserObject>> {
        self.0.values().map(|(object, _)| object.clone())
    }

    fn add(&mut self, handle: UserObjectHandle, object: Arc<UserObject>, count: u32) {
        self.0.entry(handle).or_insert((object, 0)).1 += u64::from(count);
    }

    /// Gives up references, and returns their object.
    fn take(&mut self, handle: UserObjectHandle, count: u32) -> Result<Arc<UserObject>> {
        let (object, held) = self.0.get_mut(&handle).ok_or(Error::InvalidValue)?;
        *held = held.checked_sub(count.into()).ok_or(Error::InvalidValue)?;
        let object = object.clone();
        if *held == 0 {
            self.0.remove(&handle);
        }
        Ok(object)
    }
}

#[derive(Default)]
pub(super) struct UserObjects {
    all: HashMap<UserObjectHandle, Weak<UserObject>>,
    of_caller: References,
}

impl UserObjects {
    fn get(&self, handle: UserObjectHandle) -> Result<Arc<UserObject>> {
        self.all.get(&handle).and_then(Weak::upgrade).ok_or(Error::InvalidValue)
    }
}

fn check_count(count: u32) -> Result<()> {
    require(count.cast_signed() > 0)
}

impl Driver {
    /// Makes a user object, to which the caller has `count` references.
    pub fn create_user_object(&self, destructor: HostFunction, count: u32) -> Result<UserObjectHandle> {
        check_count(count)?;
        let (handle, object) = (UserObjectHandle(self.handles.next()), Arc::new(UserObject(destructor)));
        let objects = &mut self.lock().graphs.objects;
        if objects.all.len() == objects.all.capacity() {
            objects.all.retain(|_, object| object.strong_count() > 0);
        }
        objects.all.insert(handle, Arc::downgrade(&object));
        objects.of_caller.add(handle, object, count);
        Ok(handle)
    }

    /// Gives the caller more references.
    pub fn retain_user_object(&self, handle: UserObjectHandle, count: u32) -> Result<()> {
        check_count(count)?;
        let objects = &mut self.lock().graphs.objects;
        objects.of_caller.add(handle, objects.get(handle)?, count);
        Ok(())
    }

    /// Takes references from the caller.
    pub fn release_user_object(&self, handle: UserObjectHandle, count: u32) -> Result<()> {
        check_count(count)?;
        let _object = self.lock().graphs.objects.of_caller.take(handle, count)?;
        Ok(())
    }

    /// Gives a graph references: new ones, or if `moved` the caller's.
    pub fn give_user_object(
        &self,
        graph: GraphHandle,
        handle: UserObjectHandle,
        count: u32,
        moved: bool,
    ) -> Result<()> {
        check_count(count)?;
        let graphs = &mut self.lock().graphs;
        graphs.get(graph)?;
        let object = if moved { graphs.objects.of_caller.take(handle, count) } else { graphs.objects.get(handle) }?;
        graphs.get_mut(graph)?.objects.add(handle, object, count);
        Ok(())
    }

    /// Takes references from a graph.
    pub fn take_user_object(&self, graph: GraphHandle, handle: UserObjectHandle, count: u32) -> Result<()> {
        check_count(count)?;
        let _object = self.lock().graphs.get_mut(graph)?.objects.take(handle, count)?;
        Ok(())
    }
}
